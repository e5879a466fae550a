"""Portable ops under XLA, in real releases. The cases themselves are in runtime_ops/cases.py."""

import re
from pathlib import Path

import op_sources
import pytest

import tfsmith
from tfsmith.ops import lite, project

pytestmark = pytest.mark.toolchain

PROJECT = Path(__file__).with_name("runtime_ops")
CASES = re.findall(r"^def (test_\w+)", (PROJECT / "cases.py").read_text("utf-8"), re.MULTILINE)
RELEASES = ("2.14.1", "2.22.0")


@pytest.fixture(scope="module")
def runs(cli):
    releases = [f"--tf={release}" for release in RELEASES]
    env = {"LITE_LIBRARY": lite.build(project.read([PROJECT])).library}
    ran = cli("op", "test", PROJECT, *releases, "--json", env=env, status=None)
    assert all(run["library"] for run in ran.json["runs"]), ran.stderr
    return {run["tensorflow"]: run["tests"] for run in ran.json["runs"]}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("case", CASES)
def test_case_passes(runs, release, case):
    (found,) = [one for one in runs[release] if one["test"].endswith(f"::{case}")]
    assert found["outcome"] == "passed", found["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_classic_op_with_its_own_xla_kernel(tensorflow, tmp_path, release):
    code = """
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/compiler/xla/client/xla_builder.h"
#include "tensorflow/core/framework/op.h"
using namespace tensorflow;
REGISTER_OP("Cube").Input("x: float").Output("y: float");
struct Cube : XlaOpKernel {
  using XlaOpKernel::XlaOpKernel;
  void Compile(XlaOpKernelContext* context) override {
    const xla::XlaOp x = context->Input(0);
    context->SetOutput(0, x * x * x);
  }
};
REGISTER_XLA_OP(Name("Cube"), Cube);"""
    built = tfsmith.build_op(op_sources.kept(code, "cube"), tf=release, output=tmp_path)
    run = """
cube = tf.function(tf.load_op_library(sys.argv[1]).cube, jit_compile=True)
answer = cube(tf.constant([2.0, 3.0])).numpy().tolist()"""
    assert op_sources.answer(tensorflow(release), run, built.library) == [8, 27]
