import subprocess

import msgspec
import pytest
from op_sources import kept, real_verdicts, write

from tfsmith.host import gpus
from tfsmith.ops import project
from tfsmith.ops.build import builder
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import nvcc

BARE = {
    "launch.cu": """\
#include "third_party/gpus/cuda/include/cuda_runtime.h"
__global__ void Twice(float* x) { *x *= 2; }
int Launch() {
  float* x;
  if (cudaMallocManaged(&x, sizeof(float))) return -1;
  *x = 21;
  Twice<<<1, 1>>>(x);
  return cudaDeviceSynchronize() ? -2 : *x;
}""",
    "host.cc": """\
#if GOOGLE_CUDA
int Launch();
extern "C" int run() { return Launch(); }
#endif""",
}
WITH_HELPERS = """\
#define EIGEN_USE_GPU
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/gpu_kernel_helper.h"
using namespace tensorflow;
__global__ void Clear(int n, float* y) { GPU_1D_KERNEL_LOOP(i, n) y[i] = 0; }
void Run(OpKernelContext* context, int n, float* y) {
  const auto& device = context->eigen_gpu_device();
  const auto config = GetGpuLaunchConfig(n, device);
  OP_REQUIRES_OK(context, GpuLaunchKernel(Clear, config.block_count, config.thread_per_block, 0,
                                          device.stream(), n, y));
}"""


def launch(library, installation):
    code = "import ctypes, sys; print([*map(ctypes.CDLL, sys.argv[1:])][-1].run())"
    return int(
        subprocess.check_output([installation.python, "-c", code, installation.framework, library])
    )


def test_architectures_are_read_in_each_spelling():
    assert nvcc.architectures(["sm_120,8.6", "compute_90a; 75 SM_86"]) == ("75", "86", "90a", "120")
    with pytest.raises(TfsmithError, match="bad-cuda-arch"):
        nvcc.architectures(["ampere"])


def test_a_kernel_is_compiled_by_cuda_12_for_the_gpus_named_and_reaches_the_cuda_runtime(
    installed, tmp_path
):
    options = builder.Options(cuda_archs=() if gpus.gpus() else ("8.6",))
    built = builder.build(project.read([write(tmp_path, BARE)]), installed(), options)
    assert gpus.gpus() or b".target sm_86" in built.library.read_bytes()
    assert [one.id for one in built.warnings] == ["gpu-kernels-unused"]
    assert launch(built.library, installed()) == (42 if gpus.gpus() else -1)


def test_an_architecture_that_nvcc_lacks_is_refused(installed, tmp_path):
    with pytest.raises(TfsmithError, match="gpu-arch-unsupported"):
        builder.build(
            project.read([write(tmp_path, BARE)]), installed(), builder.Options(cuda_archs=("1.0",))
        )


def test_cuda_can_be_left_out(installed, tmp_path):
    built = builder.build(
        project.read([write(tmp_path, BARE)]), installed(), builder.Options(cuda=False)
    )
    assert [one.file for one in built.invocations] == [str(tmp_path / "host.cc")]


@pytest.mark.parametrize(
    ("version", "stated", "wanted"),
    [
        ("2.22.0", "13.0.1", "13.0.1"),
        ("2.22.0", None, "12.5"),
        ("2.14.1", None, "11.8"),
        ("2.10.1", "64_112", "11.2"),
        ("9.0.0.dev1", None, "12.5"),
    ],
)
def test_the_cuda_version_is_the_wheels_or_that_of_its_gpu_twin(installed, version, stated, wanted):
    installation = msgspec.structs.replace(installed(), version=version, cuda_version=stated)
    assert nvcc.cuda_of(installation) == wanted


def toolkit(root, version):
    """Stands in for a toolkit that is only chosen, and never compiles."""
    script = f"#!/bin/sh\necho release {version}, sm_75 sm_90\n"
    files = {"bin/nvcc": script, "include/cuda_runtime.h": "", "lib64/libcudart_static.a": ""}
    (write(root / version, files) / "bin/nvcc").chmod(0o755)
    return gpus.Toolkit(version, root / version, None)


@pytest.fixture
def host_has(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDACXX", raising=False)

    def install(*versions):
        found = tuple(toolkit(tmp_path, version) for version in versions)
        monkeypatch.setattr(gpus, "cuda_toolkits", lambda: found)
        return found

    return install


@pytest.mark.parametrize(
    ("wanted", "present", "chosen", "warned"),
    [
        ("12.5", ["13.0", "12.1"], "12.1", False),
        ("11.8", ["13.0", "12.1", "11.2"], "11.2", False),
        ("11.8", ["13.0", "12.1"], "12.1", True),
        (None, ["13.0", "12.1"], "13.0", False),
    ],
)
def test_the_hosts_toolkit_of_that_major_version_is_taken(
    host_has, empty_cache, wanted, present, chosen, warned
):
    host_has(*present)
    found = nvcc.choose(wanted, ["90"])
    assert (found.version, bool(found.warnings)) == (chosen, warned)
    assert found.describe() == f"nvcc {chosen} ({found.program}), for sm_90"


@pytest.mark.toolchain
def test_cuda_12_is_provisioned_beside_the_hosts_cuda_13(host_has):
    host_has("13.0")
    found = nvcc.choose("12.5", [])
    assert found.version.startswith("12.") and not found.warnings


def test_another_major_version_is_used_only_on_request(
    host_has, empty_cache, monkeypatch, tmp_path
):
    program = host_has("13.0")[0].root / "bin/nvcc"
    monkeypatch.setenv("TFSMITH_CONDA_CHANNEL", (tmp_path / "absent").as_uri())
    with pytest.raises(TfsmithError, match=f"CUDACXX={program}"):
        nvcc.choose("12.5", [])
    monkeypatch.setenv("CUDACXX", str(program))
    assert [one.id for one in nvcc.choose("12.5", []).warnings] == ["nvcc-of-another-cuda"]
    for wrong in ("absent-nvcc", "true"):
        monkeypatch.setenv("CUDACXX", wrong)
        with pytest.raises(TfsmithError, match="set CUDACXX"):
            nvcc.choose("12.5", [])


@pytest.mark.slow
def test_a_newer_cuda_12_is_provisioned_for_a_newer_gpu(host_has):
    host_has("12.1")
    assert nvcc.choose("12.5", ["120"]).version.startswith("12.")


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.14.1", "2.18.1", "2.22.0"])
def test_tensorflows_gpu_helpers_compile_through_the_overlay(installed, release):
    built = builder.build(project.read([kept(WITH_HELPERS, "clear.cu")]), installed(release))
    assert real_verdicts(installed(release).python, [built.library]) == [True]


def test_nvcc_compiles_the_abseil_that_every_header_of_tensorflow_includes(installed):
    code = """#include "absl/container/flat_hash_map.h"
int Size(int n) { absl::flat_hash_map<int, int> m; m.insert_or_assign(n, 2); return m.size(); }"""
    built = builder.build(project.read([kept(code, "map.cu")]), installed())
    assert built.cuda.version.startswith("12.")
