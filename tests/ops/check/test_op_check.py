import op_sources
import pytest
from op_sources import CLASSIC, kept, portable, real_verdicts, shared_library

from tfsmith.ops import project
from tfsmith.ops.build import builder
from tfsmith.ops.check import checker

RELEASES = ["2.5.3", "2.14.1", "2.22.0"]
TAKES_STRING = """#include <string>
namespace tensorflow { struct OpDefBuilder { void Input(std::string); }; }
void f(tensorflow::OpDefBuilder& builder) { builder.Input("x"); }"""


@pytest.fixture(scope="module")
def ours(installed):
    def built(code, release):
        return builder.build(project.read([kept(code)]), installed(release)).library

    return {
        "2.14.1": built(CLASSIC, "2.14.1"),
        "2.22.0": built(CLASSIC, "2.22.0"),
        "portable": built(portable(), "2.22.0"),
    }


@pytest.fixture(scope="module")
def theirs():
    wheels = ("tensorflow-addons==0.23.0", "tensorflow-text==2.22.0")
    folders = [op_sources.wheel(one, "--python-version", "3.11") for one in wheels]
    return sorted(library for folder in folders for library in folder.rglob("*.so"))


def first(library, installation):
    return checker.check(library, installation)[0]


@pytest.mark.parametrize("release", RELEASES)
def test_every_verdict_is_the_real_loaders(installed, ours, theirs, release):
    libraries = [*ours.values(), *theirs]
    predicted = {one: not checker.check(one, installed(release)) for one in libraries}
    assert predicted == dict(
        zip(libraries, real_verdicts(installed(release).python, libraries), strict=True)
    )
    assert len(predicted) == 43
    assert set(predicted.values()) == {True, False}


def test_another_release_is_named(installed, ours, theirs):
    assert (
        "built for TensorFlow 2.22.0, not 2.14.1"
        in first(ours["2.22.0"], installed("2.14.1")).summary
    )
    skip_gram = next(one for one in theirs if "skip_gram" in one.name)
    assert "built for TensorFlow 2.13 to 2.15, not 2.22.0" in first(skip_gram, installed()).summary


def test_another_abseil_is_shown_beside_the_installed_one(installed, ours):
    text = {one.id: one.render() for one in checker.check(ours["2.14.1"], installed())}[
        "abseil-mismatch"
    ]
    assert "absl::lts_20230125::Status" in text
    assert "absl::lts_20260526::Status" in text


def test_an_op_that_counts_on_a_cuda_build_is_told_so(installed, theirs):
    resampler = next(one for one in theirs if "resampler" in one.name)
    assert first(resampler, installed("2.14.1")).id == "cuda-runtime-not-linked"


def test_a_portable_op_is_refused_on_1_x(installed, ours):
    assert first(ours["portable"], installed("1.15.5")).id == "portable-op-unsupported"


@pytest.mark.parametrize(("release", "flag", "built"), [("2.22.0", 0, "old"), ("2.5.3", 1, "new")])
def test_the_string_abi_is_shown_both_ways(installed, tmp_path, release, flag, built):
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={flag}", *installed(release).link_flags]
    found = first(shared_library(tmp_path / "a.so", TAKES_STRING, *flags), installed(release))
    assert f"the {built} std::string ABI" in found.summary
    assert {line[10:] for line in found.evidence} == {
        "tensorflow::OpDefBuilder::Input(std::string)",
        "tensorflow::OpDefBuilder::Input(std::__cxx11::string)",
    }


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "namespace google::protobuf { void Gone(); } void f() { google::protobuf::Gone(); }",
            "op-protobuf-mismatch",
        ),
        (
            "namespace tensorflow { struct Tensor { void Gone(); } t; void f() { t.Gone(); } }",
            "built-for-another-release",
        ),
        (
            "namespace tensorflow::functor { struct F { void Run(); } b; void f() { b.Run(); } }",
            "own-symbol-missing",
        ),
        (
            'extern "C" void* TF_NewGraph(); void* f() { return TF_NewGraph(); }',
            "op-library-not-linked",
        ),
    ],
)
def test_an_undefined_symbol_is_traced_to_its_cause(installed, tmp_path, code, cause):
    library = shared_library(tmp_path / "a.so", code, *installed().link_flags)
    assert [one.id for one in checker.check(library, installed())] == [cause]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"GLIBCXX_3.4.21", b"GLIBCXX_3.4.99", "libstdcxx-too-old"),
        (b"GLIBC_2.", b"GLIBC_9.", "glibc-too-old"),
        (b"GCC_3.0", b"GCC_9.9", "symbol-version-missing"),
        (b"libgcc_s.so.1", b"libgcc_x.so.1", "shared-library-missing"),
    ],
)
def test_what_a_newer_system_would_leave_in_a_binary_is_named(installed, tmp_path, old, new, cause):
    code = "#include <string>\nstd::string twice(std::string text) { return text + text; }"
    code += 'extern "C" int getpid(); int number = getpid();'
    library = shared_library(tmp_path / "a.so", code)
    library.write_bytes(library.read_bytes().replace(old, new))
    assert [one.id for one in checker.check(library, installed())] == [cause]


def test_the_command_exits_by_its_verdict(cli, installed, ours, tmp_path):
    def run(content, status):
        (tmp_path / "a.so").write_bytes(content)
        return cli(
            "op",
            "check",
            tmp_path / "a.so",
            "--python",
            installed().python,
            "--json",
            status=status,
        ).ids

    good = ours["2.22.0"].read_bytes()
    assert run(good, 0) == []
    assert (
        run(good[:18] + b"\x15\0" + good[20:], 1) == run(b"MZ" + good, 1) == ["wrong-architecture"]
    )
    assert run(b"", 2) == run(good[: len(good) // 4], 2) == ["not-a-library"]


def test_a_library_is_never_run(installed, tmp_path):
    code = f'#include <cstdio>\nauto file = fopen("{tmp_path}/ran", "w");'
    assert checker.check(shared_library(tmp_path / "a.so", code), installed()) == ()
    assert not (tmp_path / "ran").exists()


def test_one_that_loads_in_another_release_by_chance_draws_a_warning(installed, tmp_path):
    built = builder.build(
        project.read([op_sources.write(tmp_path, {"a.cc": "int a;"})]), installed("2.14.1")
    )
    assert (
        checker.check(built.library, installed())
        == checker.cautions(built.library, installed("2.14.1"))
        == ()
    )
    assert [one.id for one in checker.cautions(built.library, installed())] == ["loads-by-chance"]
