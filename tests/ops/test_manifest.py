from pathlib import Path
from types import SimpleNamespace

import pytest

from tfsmith.ops import package
from tfsmith.ops.package import manifest


@pytest.mark.parametrize(("installed", "chosen"), [("2.14.2", "2.14.2"), ("2.14.5", "2.14.10")])
def test_the_server_takes_the_patch_that_an_import_would(tmp_path, installed, chosen):
    (library := tmp_path / "a.so").touch()
    built = dict.fromkeys(["2.14.0", "2.14.2", "2.14.10", "2.15.0"], library)
    package.write_ops(tmp_path / "_ops", "a", built, ["A"])
    install = SimpleNamespace(version=installed, release=(2, 14))
    found = manifest.libraries(tmp_path / "_ops" / manifest.NAME, install)
    assert found == [tmp_path / "_ops" / chosen / "a.so"]


def test_a_manifest_of_version_1_opens(tmp_path):
    sample = Path(__file__).with_name("formats") / "ops-1.json"
    (tmp_path / manifest.NAME).write_bytes(sample.read_bytes())
    (library := tmp_path / "2.14.1/zero_out.so").parent.mkdir()
    library.touch()
    install = SimpleNamespace(version="2.14.1", release=(2, 14))
    assert manifest.libraries(tmp_path / manifest.NAME, install) == [library]
