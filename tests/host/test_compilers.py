import shutil
import subprocess

import pytest

from tfsmith import progress
from tfsmith.host import compilers


@pytest.fixture(autouse=True)
def no_chosen_compiler(monkeypatch):
    for name in ("CC", "CXX"):
        monkeypatch.delenv(name, raising=False)


def gcc(major):
    return f"printf '#define __GNUC__ {major}\\n#define __GNUC_MINOR__ 2\\n'"


@pytest.mark.toolchain
def test_real_gcc_is_described_from_either_driver():
    found = compilers.describe("gcc")
    version = subprocess.check_output(["g++", "-dumpfullversion"], text=True).strip()
    assert (found.family, found.version) == ("gcc", version)
    assert (found.cc.name, found.cxx.name) == ("gcc", "g++")
    assert compilers.describe("g++") == found


def test_what_is_not_a_compiler_is_none(program, monkeypatch):
    monkeypatch.setattr(compilers, "PROBE_SECONDS", 0.2)
    for path in ("/no/such", "true", "false", program("hangs", "sleep 60")):
        assert compilers.describe(path) is None


def test_a_prefixed_and_versioned_driver_finds_its_sibling(program):
    body = "printf '#define __clang__ 1\\n#define __GNUC__ 4\\n#define __clang_major__ 17\\n'"
    cc, cxx = program("arm-linux-clang-17", body), program("arm-linux-clang++-17", body)
    assert compilers.describe(cc) == compilers.Compiler("clang", "17.0.0", cc, cxx)


def test_candidates_are_the_chosen_then_the_default_then_the_newest(program, tmp_path, monkeypatch):
    for name, major in {"g++": 10, "g++-9": 9, "g++-13": 13, "my compiler": 7}.items():
        program(name, gcc(major))
    (tmp_path / "c++").symlink_to("g++")
    (tmp_path / "g++-10").symlink_to("g++")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", "ccache 'my compiler' -m64")
    ours = [one for one in compilers.candidates() if one.cxx.parent == tmp_path]
    assert [one.version for one in ours] == ["7.2.0", "10.2.0", "13.2.0", "9.2.0"]
    assert ours[1].cxx.name == "g++"


def test_later_candidates_are_not_started_until_asked_for(program, tmp_path, monkeypatch):
    program("g++", gcc(10))
    program("g++-13", f"touch {tmp_path}/started")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert next(compilers.candidates()).version == "10.2.0"
    assert not (tmp_path / "started").exists()


@pytest.mark.toolchain
def test_a_wrong_cxx_draws_a_warning_and_the_default(monkeypatch):
    monkeypatch.setenv("CXX", "g+++")
    reporter, warned = progress.Reporter(), []
    reporter.warn = warned.append
    with progress.reporting(reporter):
        assert next(compilers.candidates()).cxx.samefile(shutil.which("c++"))
    assert [warning.id for warning in warned] == ["compiler-missing"]


def test_a_translated_banner_of_cl_gives_the_year(program):
    cl = program("cl.exe", "echo '用于 x64 的 Microsoft (R) C/C++ 优化编译器 19.16.27045 版' >&2")
    assert str(compilers.describe(cl)) == "msvc 2017"
