"""Which binaries the loader chooses, for versions that cannot all be installed.

The server reads the manifest with the same function. The wheel tests run the whole loader.
"""

import json
from types import SimpleNamespace

import pytest

from tfsmith.ops.package import loader_script, manifest
from tfsmith.problems import TfsmithError


@pytest.mark.parametrize(
    ("built", "installed", "chosen"),
    [
        (["2.18.0", "2.18.1"], "2.18.0", [0]),
        (["2.18.0", "2.18.1"], "2.18.2", [1]),
        (["2.14.10", "2.14.2", "2.15.0"], "2.14.5", [0]),
        (["2.1.0", "2.20.0"], "2.2.0", []),
        (["2.15.0.post1"], "2.15.0", [0]),
        (["2.15.0", "2.15.0.post1"], "2.15.0", [0]),
        (["2.22.0"], "2.22.0+mine", [0]),
        (["2.22.0"], "2.22.0-rc1", []),
        (["2.22.0rc1"], "2.22.0", []),
        (["2.22.0rc0", "2.22.0rc1"], "2.22.0-rc1", [1]),
        (["2.23.0.dev20261201"], "2.23.0-dev20261201", [0]),
        (["2.23.0.dev20261201"], "2.23.0-dev20261202", []),
        (["2.14.1", "2.14.1", "2.22.0", "2.22.0"], "2.22.1", [2, 3]),
        ([None], "2.4.4", []),
        ([None, None], "2.10.0", [0, 1]),
        ([None, "2.10.1"], "2.10.0", [1]),
        ([None], "3.0.0-dev1", [0]),
    ],
)
def test_an_import_and_the_server_choose_the_same_binaries(built, installed, chosen, tmp_path):
    assert loader_script._choose(built, installed) == chosen

    entries = [{"file": f"{at}.so", "tensorflow": release} for at, release in enumerate(built)]
    (file := tmp_path / manifest.NAME).write_text(json.dumps({"version": 1, "libraries": entries}))
    for entry in entries:
        (tmp_path / entry["file"]).touch()
    install = SimpleNamespace(version=installed)
    if chosen:
        assert manifest.libraries(file, install) == [tmp_path / f"{at}.so" for at in chosen]
    else:
        with pytest.raises(TfsmithError, match="built-for-another-release"):
            manifest.libraries(file, install)
