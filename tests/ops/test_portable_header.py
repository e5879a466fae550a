"""The header, in real releases. The cases themselves are in portable_ops/cases.py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tfsmith import installs
from tfsmith.ops.support import OWN_INCLUDE

PROJECT = Path(__file__).with_name("portable_ops")
CASES = re.findall(r"^def (test_\w+)", (PROJECT / "cases.py").read_text("utf-8"), re.MULTILINE)
RELEASES = ("2.5.3", "2.14.1", "2.22.0")
PLAIN = ["g++", "-std=c++17", "-shared", "-fPIC", "-pthread", f"-I{OWN_INCLUDE}", "-x", "c++", "-"]

pytestmark = [
    pytest.mark.toolchain,
    pytest.mark.skipif(sys.platform != "linux", reason="uses g++ and ELF"),
]


def example():
    """The op that the header's opening comment shows."""
    lines = (OWN_INCLUDE / "tfsmith/op.h").read_text().splitlines()
    return "\n".join(line[4:] for line in lines if line.startswith("//   "))


def compile_by_hand(source, library, *flags):
    argv = [*PLAIN, "-o", library, "-ldl", *flags]
    return subprocess.run(argv, input=source, capture_output=True, text=True)


def python(interpreter, code, *arguments):
    return subprocess.run([interpreter, "-c", code, *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def runs(cli):
    releases = [f"--tf={release}" for release in RELEASES]
    ran = cli(
        "op", "test", PROJECT, *releases, "--json", env={"TF_NUM_INTRAOP_THREADS": 3}, status=None
    )
    assert all(run["library"] for run in ran.json["runs"]), ran.stderr
    return {run["tensorflow"]: run for run in ran.json["runs"]}


@pytest.fixture(scope="module")
def zero_out(tmp_path_factory):
    library = tmp_path_factory.mktemp("by_hand") / "zero_out.so"
    compiled = compile_by_hand(example(), library, "-Wall", "-Wextra", "-Wl,--no-undefined")
    assert (compiled.returncode, compiled.stderr) == (0, "")
    return library


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("case", CASES)
def test_case_passes(runs, release, case):
    (found,) = [one for one in runs[release]["tests"] if one["test"].endswith(f"::{case}")]
    assert found["outcome"] == "passed", found["detail"]


def test_every_release_ran_the_same_binary(runs):
    assert len({run["library"] for run in runs.values()}) == 1


def test_tensorflow_1_refuses_the_library_and_lives_on(zero_out, tensorflow):
    code = """import sys, tensorflow as tf
try: tf.load_op_library(sys.argv[1])
except tf.errors.InvalidArgumentError as error: print(error)
print(tf.Session().run(tf.add(20, 22)))"""
    ran = python(tensorflow("1.15.5"), code, zero_out)
    assert "ZeroOut is a portable op, which needs TensorFlow 2.5 or later" in ran.stdout
    assert ran.stdout.endswith("42\n")


def test_a_process_without_tensorflow_is_told_so(zero_out):
    ran = python(sys.executable, "import ctypes, sys; ctypes.CDLL(sys.argv[1])", zero_out)
    assert ran.returncode == 0 and "needs TensorFlow 2.5 or later" in ran.stderr


def test_libraries_built_by_hand_keep_apart_and_a_bad_spec_is_an_error(
    zero_out, tensorflow, tmp_path
):
    installation = installs.find(tensorflow("2.22.0"))
    linked = ["-DTFSMITH_LINK_TENSORFLOW", *installation.link_flags, "-Wl,--no-undefined"]
    other = example().replace("ZeroOut", "ZeroRest").replace("i == 0", "i != 0")
    assert not compile_by_hand(other, tmp_path / "linked.so", *linked).returncode
    misspelt = example().replace("ZeroOut", "Bad").replace("{float,", "{flaot,")
    assert not compile_by_hand(misspelt, tmp_path / "bad.so").returncode
    code = """import sys, tensorflow as tf
first, second = map(tf.load_op_library, sys.argv[1:3])
print(first.zero_out([1, 2]).numpy(), second.zero_rest([1, 2]).numpy())
try: tf.load_op_library(sys.argv[3])
except tf.errors.InvalidArgumentError as error: print(error)"""
    ran = python(installation.python, code, zero_out, tmp_path / "linked.so", tmp_path / "bad.so")
    assert ran.stdout.startswith("[1 0] [0 2]\n") and "flaot" in ran.stdout, ran.stderr


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (("context) const", "context)"), "discards qualifiers"),
        (("float, int32_t>", "long double>"), "not an element type"),
        (("out[i] = i", "in[i] = i"), "read-only"),
    ],
)
def test_mistakes_that_the_compiler_catches(mistake, message, tmp_path):
    compiled = compile_by_hand(example().replace(*mistake), tmp_path / "x.so", "-fsyntax-only")
    assert compiled.returncode and message in compiled.stderr
