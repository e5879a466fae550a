"""Manifests and wheel files. Those in formats/ were written by release 0.1.0."""

import platform
import shutil
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfsmith.ops import package
from tfsmith.ops.package import manifest, wheel_files
from tfsmith.problems import TfsmithError

FORMATS = Path(__file__).with_name("formats")
(RELEASED_WHEEL,) = FORMATS.glob("*.whl")
INSTALL = SimpleNamespace(version="2.14.1")


def test_a_portable_library_is_loaded_beside_the_classic_ones_of_each_release(tmp_path):
    (binary := tmp_path / "any.so").touch()
    classic = dict.fromkeys(["2.14.1", "2.22.0"], binary)
    ops = tmp_path / "_ops"
    files = package.write(ops, {"z": classic, "p": {None: binary}, "a": classic}, ["A"])
    assert sorted(files) == sorted(ops.rglob("*.so")) and len(files) == 5
    assert manifest.libraries(ops / manifest.NAME, INSTALL) == [
        ops / name for name in ("2.14.1/z.so", "portable/p.so", "2.14.1/a.so")
    ]


def test_a_manifest_of_version_1_opens(tmp_path):
    shutil.copy(FORMATS / "ops-1.json", tmp_path / manifest.NAME)
    (library := tmp_path / "2.14.1/zero_out.so").parent.mkdir()
    library.touch()
    assert manifest.libraries(tmp_path / manifest.NAME, INSTALL) == [library]


@pytest.mark.parametrize(
    "entries", ["", '{"file": "a.so", "tensorflow": "latest"}', '{"file": "absent.so"}']
)
def test_a_damaged_manifest_is_named(entries, tmp_path):
    (file := tmp_path / manifest.NAME).write_text(f'{{"version": 1, "libraries": [{entries}]}}')
    with pytest.raises(TfsmithError, match="op-manifest-unreadable"):
        manifest.libraries(file, INSTALL)


def zipped(file, members):
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="this machine cannot run the wheel",
)
@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-1] + b"?"])
def test_a_released_wheel_opens_and_its_damaged_copy_is_replaced(damage, empty_cache):
    content = zipfile.ZipFile(RELEASED_WHEEL).read("released_op/_ops/portable/released_op.so")
    (library,) = wheel_files.unpack(RELEASED_WHEEL, INSTALL).libraries
    assert library.read_bytes() == content
    library.write_bytes(damage(content))
    assert wheel_files.unpack(RELEASED_WHEEL, INSTALL).libraries == [library]
    assert library.read_bytes() == content


def test_a_wheel_from_another_tool_gives_a_folder_to_search(empty_cache, tmp_path):
    wheel = zipped(tmp_path / "我的 ops.WHL", {"a/x.so": "x", "a/libs/y.so.1": "y", "a/z.py": ""})
    assert wheel_files.is_wheel(wheel)
    found = wheel_files.unpack(wheel, INSTALL)
    files = sorted(one.name for one in found.folder.rglob("*") if one.is_file())
    assert (found.libraries, files) == ([], ["x.so", "y.so.1"])


OTHER_RELEASE = '{"version": 1, "libraries": [{"file": "x.so", "tensorflow": "2.22.0"}]}'


@pytest.mark.parametrize(
    ("name", "members", "words"),
    [
        ("a-1-py3-none-any.whl", {"a.py": ""}, "holds no shared library"),
        ("a-1-py3-none-linux_mips (1).whl", {"a.so": ""}, "it is for linux_mips"),
        ("a.whl", {"../a.so": ""}, "archive-unsafe"),
        ("a.whl", {"x.so": "", manifest.NAME: OTHER_RELEASE}, "a.whl was built for .* 2.22.0"),
        ("a.whl", None, "it is damaged"),
    ],
)
def test_a_wheel_that_cannot_be_used_is_named(name, members, words, empty_cache, tmp_path):
    wheel = zipped(tmp_path / name, members or {"a.so": "x" * 100})
    if not members:
        wheel.write_bytes(wheel.read_bytes()[:100])
    with pytest.raises(TfsmithError, match=words):
        wheel_files.unpack(wheel, INSTALL)
