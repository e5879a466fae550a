"""Each prediction is compared with what the system's loader then does."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest
from op_sources import shared_library, write

from tfsmith.binaries import elf
from tfsmith.binaries.loader import Process

pytestmark = pytest.mark.toolchain

HELPER = 'extern "C" int helper() { return 1; }'
USER = 'extern "C" int helper(); int f() { return helper(); }'


def faults(library, *earlier):
    process = Process(Path(sys.executable).resolve(), platform.machine())
    for one in earlier:
        process.open(elf.read(one))
    found = process.faults(elf.read(library))
    kinds = [kind for kind in found.__struct_fields__ if getattr(found, kind)]
    code = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path)"
    real = subprocess.run([sys.executable, "-c", code, *earlier, library], capture_output=True)
    assert bool(real.returncode) == bool(kinds), real.stderr
    return kinds[:1]


@pytest.fixture
def helper(tmp_path):
    def make(code=HELPER, versions=None):
        write(tmp_path, {"deps/versions": versions or ""})
        script = [f"-Wl,--version-script={tmp_path}/deps/versions"] if versions else []
        return shared_library(
            tmp_path / "deps/libhelper.so", code, "-Wl,-soname,libhelper.so", *script
        )

    return make


def test_a_library_is_found_by_runpath_by_variable_or_by_being_loaded(
    tmp_path, helper, monkeypatch
):
    needed = helper()
    plain = shared_library(tmp_path / "plain.so", USER, needed)
    assert faults(plain) == ["libraries"]
    assert faults(plain, needed) == []
    assert faults(shared_library(tmp_path / "r.so", USER, needed, "-Wl,-rpath,$ORIGIN/deps")) == []
    monkeypatch.setenv("LD_LIBRARY_PATH", str(needed.parent))
    assert faults(plain) == []


@pytest.mark.parametrize(("tags", "expected"), [("disable", []), ("enable", ["libraries"])])
def test_rpath_reaches_a_librarys_own_needs_and_runpath_does_not(tmp_path, helper, tags, expected):
    needed = helper()
    shared_library(tmp_path / "deps/libmiddle.so", USER, needed)
    flags = [f"-L{needed.parent}", "-lmiddle", f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/deps"]
    assert (
        faults(shared_library(tmp_path / "top.so", "int f(); int g() { return f(); }", *flags))
        == expected
    )


def test_a_loaded_library_serves_only_those_that_link_it_unless_preloaded(
    tmp_path, helper, monkeypatch
):
    unlinked = shared_library(tmp_path / "a.so", USER)
    assert faults(unlinked, helper()) == ["symbols"]
    monkeypatch.setenv("LD_PRELOAD", str(helper()))
    assert faults(unlinked) == []


def test_a_weak_symbol_may_stay_undefined(tmp_path):
    assert (
        faults(
            shared_library(tmp_path / "a.so", USER.replace("int", "__attribute__((weak)) int", 1))
        )
        == []
    )


@pytest.mark.parametrize(
    ("built", "found", "expected"),
    [
        ("V2 { helper; };", "V1 { helper; };", ["versions"]),
        ("V2 { helper; };", "V1 { helper; }; V2 { other; };", ["symbols"]),
        ("V2 { helper; };", "V1 { other; }; V2 { helper; };", []),
        (None, "V1 { other; }; V2 { helper; };", []),
    ],
)
def test_symbol_versions(tmp_path, helper, built, found, expected):
    user = shared_library(
        tmp_path / "a.so", USER, helper(versions=built), "-Wl,-rpath,$ORIGIN/deps"
    )
    helper(versions=found)
    assert faults(user) == expected
