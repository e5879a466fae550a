import pytest
from op_sources import CLASSIC, add_amount, kept, real_verdicts, write

from tfsmith.host import compilers
from tfsmith.ops import project
from tfsmith.ops.build import builder
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import cxx

NEEDS = cxx.Needs("2.22.0", 17, cxx11_abi=True)


def disguised(folder, edit):
    """The real compiler, with the macros that it reports changed by a sed command."""
    write(folder, {"g++": f"#!/bin/sh\nPATH=/usr/bin:/bin\ng++ \"$@\" | sed '{edit}'\n"})
    (folder / "g++").chmod(0o755)
    return str(folder / "g++")


@pytest.mark.toolchain
def test_cxx_may_hold_a_launcher_and_flags(monkeypatch):
    monkeypatch.setenv("CXX", "env g++ -pipe")
    assert [word.rpartition("/")[2] for word in cxx.choose(NEEDS).argv] == ["env", "g++", "-pipe"]


@pytest.mark.parametrize(
    ("edit", "cuda", "cause"),
    [
        ("s/__GNUC__ .*/__GNUC__ 4/", None, "compiler-too-old"),
        ("s/__GNUC__ .*/__GNUC__ 13/", "11.8", "compiler-too-new-for-cuda"),
        ("s/DUAL_ABI 1/DUAL_ABI 0/", None, "only the old std::string ABI"),
        ("/__GLIBCXX__/d", None, "does not use libstdc"),
    ],
)
def test_a_named_compiler_that_cannot_work_is_refused(tmp_path, edit, cuda, cause):
    with pytest.raises(TfsmithError, match=cause):
        cxx.choose(cxx.Needs("2.22.0", 17, cxx11_abi=True, cuda=cuda), [disguised(tmp_path, edit)])


@pytest.mark.toolchain
def test_a_default_compiler_that_cannot_work_is_passed_over(tmp_path, monkeypatch):
    found = [
        compilers.describe(disguised(tmp_path, "s/__GNUC__ .*/__GNUC__ 4/")),
        compilers.describe("g++"),
    ]
    monkeypatch.setattr(compilers, "candidates", lambda: iter(found))
    assert cxx.choose(NEEDS).driver == found[1].cxx


@pytest.mark.slow
@pytest.mark.parametrize("release", ["1.15.5", "2.22.0"])
def test_a_machine_with_no_compiler_gets_one(installed, tmp_path, monkeypatch, release):
    installation = installed(release)
    monkeypatch.setenv("PATH", str(tmp_path))
    built = builder.build(project.read([kept(CLASSIC)]), installation)
    assert "conda-linux-gnu-g++" in built.invocations[0].arguments[0]
    monkeypatch.undo()
    assert add_amount(installation.python, built.library) == [2, 3]


@pytest.mark.slow
def test_a_compiler_newer_than_the_runtime_gives_way_to_an_older_one(
    installed, tmp_path, monkeypatch
):
    newest = compilers.describe(cxx.provision(15).driver)
    monkeypatch.setattr(compilers, "candidates", lambda: iter([newest]))
    found = project.read([write(tmp_path, {"a.cc": "#include <iostream>\nauto& out = std::cout;"})])
    built = builder.build(found, installed())
    assert real_verdicts(installed().python, [built.library]) == [True]
    assert builder.build(found, installed()).cached


@pytest.mark.parametrize(
    ("release", "oldest", "provisioned"), [("1.15.5", "4.8", 9), ("2.22.0", "10", 10)]
)
def test_the_headers_of_a_release_can_ask_for_a_later_compiler(
    installed, release, oldest, provisioned
):
    needs = cxx.needs_of(installed(release))
    assert (needs.accepted["gcc"].low, cxx.gcc_for(needs)) == (oldest, provisioned)
