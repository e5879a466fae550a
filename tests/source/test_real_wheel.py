"""Real builds of a whole TensorFlow from 2.14.1's source. From an empty cache they take hours."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import built_wheels
import pytest
import runtime_models
import saved_models
from object_code import functions

from tfsmith.source import prepare
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import actions, stages
from tfsmith.toolchain import pythons

pytestmark = pytest.mark.slow
DEBIAN = ("--from", "debian", "--python", built_wheels.PYTHON)
NATIVE = (*DEBIAN, "--cpu", "native", "--mkl")
SAMPLE = 40


@pytest.fixture(scope="module")
def python():
    return built_wheels.native()[0]


def test_what_it_has_works_and_what_it_lacks_says_so(python):
    cases = Path(__file__).with_name("wheel_cases.py")
    subprocess.run([python, "-P", cases, runtime_models.folder("small")], check=True)


def test_ops_the_sdk_and_the_checks_work_on_it(cli, python):
    model = saved_models.make("classic", "2.14.1").path
    given = ("--python", python, "--ops", saved_models.CLASSIC)
    cli("op", "build", saved_models.CLASSIC, "--python", python, "-o", "op.so")
    code = "import tensorflow as tf; print(int(tf.load_op_library('./op.so').times_two(21.0)))"
    assert subprocess.check_output([python, "-c", code]) == b"42\n"
    cli("model", "check", model, *given)
    compiled = runtime_models.folder("small") / "compiled"
    assert "XLA" in cli("model", "check", compiled, "--python", python, status=1).stderr
    cli("sdk", "--python", python, "-o", "sdk")
    subprocess.run("cmake -S sdk/example -B made && cmake --build made", shell=True, check=True)


@pytest.mark.parametrize("target", ["clib", "cclib"])
def test_a_whole_library_comes_from_the_wheels_objects(cli, python, target):
    result = cli("build", "2.14.1", *NATIVE, "--target", target, "--json").json
    assert result["verified"].endswith("10 + 32 = 42")
    assert result["actions"]["local"] < 60


def test_a_checkout_is_developed_from_the_same_objects(cli, python, tensorflow_tree):
    shutil.copytree(tensorflow_tree, "checkout", symlinks=True)
    mine = pythons.create(pythons.resolve(built_wheels.PYTHON), Path("venv").absolute()).path
    words = ("--from", "debian", "--cpu", "native", "--develop", "--python", mine, "--json")
    assert cli("build", "checkout", *words).json["actions"]["local"] < 300
    with open("checkout/tensorflow/python/ops/math_ops.py", "a") as source:
        source.write("\nEDITED = 42\n")
    code = "from tensorflow.python.ops import math_ops; print(math_ops.EDITED)"
    assert subprocess.check_output([mine, "-c", code]) == b"42\n"


def test_a_sample_of_its_sources_gives_the_same_code_without_precompiled_headers(python):
    request = BuildRequest("2.14.1", origin="debian", python=built_wheels.PYTHON, cpu="native")
    plan = prepare.plan_from_tree(request)
    with stages.prepared(plan) as work:
        query = f"mnemonic(CppCompile, deps({plan.targets[0]}))"
        words = ("--output=jsonproto", "--noinclude_artifacts", query)
        step = stages.resolve_placeholders(plan.bazel.command("aquery", *words))
        listed = subprocess.check_output(step.argv, cwd=step.cwd, env=actions.environment(step))
        commands = sorted(action["arguments"] for action in json.loads(listed)["actions"])
        commands = [argv for argv in commands if argv[argv.index("-c") + 1].endswith(".cc")]
        commands = [argv for argv in commands if "tensorflow/core/" in argv[-1]]
        root, log = work / "out/execroot/org_tensorflow", work / "precompiled/log.tsv"
        used = 0
        for driver, *argv in random.Random(19).sample(commands, SAMPLE):
            argv[argv.index("-MF") + 1] = os.path.abspath("list.d")
            for name, compiler in (
                ("a.o", driver),
                ("b.o", f"{Path(driver).parent}/prefix/bin/clang"),
            ):
                argv[argv.index("-o") + 1] = os.path.abspath(name)
                subprocess.run([compiler, *argv], cwd=root, check=True)
            assert functions("a.o") == functions("b.o"), argv[-3]
            used += log.read_text().splitlines()[-1].split()[1] != "-"
    assert used > SAMPLE * 0.75


def test_a_wheel_without_avx_trains_where_pypis_dies(cli):
    words = (*DEBIAN, "--cpu", "noavx", "--without", "mkl", "--json")
    result = cli("build", "2.14.1", *words).json
    assert (result["emulated"], result["verified"].endswith("a model trains")) == (True, True)
    argv = ["qemu-x86_64", "-cpu", "qemu64", built_wheels.stock(), "-c", "import tensorflow"]
    assert subprocess.run(argv, capture_output=True).returncode < 0


def test_the_default_wheel_passes_its_preflight(cli):
    assert cli("build", "2.14.1", *DEBIAN, "--preflight", "--json").json["tools"]["clang"] == "16"
