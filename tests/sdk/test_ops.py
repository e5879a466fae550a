"""Ops that a project's own build compiles, with the SDK or with `tfsmith flags`."""

import os
import shlex
import subprocess

import pytest
from op_sources import CLASSIC, add_amount, answer, portable, write

from tfsmith import installs
from tfsmith.binaries import elf
from tfsmith.toolchain import nvcc

pytestmark = pytest.mark.toolchain

slow = pytest.mark.slow

# What a source that was written for 2.14 counts on, and the wheel of 2.22 lacks.
OLD_HABITS = """\
#include "tensorflow/core/public/version.h"
#include "third_party/eigen3/Eigen/Core"
#include <cstdio>
int main() { std::printf("%d %d %s", TF_MAJOR_VERSION, TF_MINOR_VERSION, TF_VERSION_STRING); }
"""
NEEDS_FLAGS = """\
#include "highwayhash/hh_types.h"
static_assert(_GLIBCXX_USE_CXX11_ABI == 1 && EIGEN_MAX_ALIGN_BYTES == 64 && __cplusplus >= 201703);
static_assert(TF_MAJOR_VERSION == 2);
"""


def run(*argv, status=0, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == status, (done.stdout + done.stderr)[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def sdk(cli, tmp_path_factory):
    made = {}

    def of(release):
        if release not in made:
            made[release] = tmp_path_factory.mktemp("sdk") / "my 工具"
            cli("sdk", "--tf", release, "-o", made[release])
        return made[release]

    return of


def configure(folder, sdk, lines, files, *settings, languages="CXX", status=0):
    start = f"cmake_minimum_required(VERSION 3.18)\nproject(ops {languages})\n"
    write(folder, {**files, "CMakeLists.txt": f"{start}find_package(TensorFlow REQUIRED)\n{lines}"})
    argv = ["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={sdk}", *settings]
    return run(*argv, cwd=folder, status=status)


@pytest.mark.parametrize("release", ["2.22.0", pytest.param("2.14.1", marks=slow)])
def test_the_cmake_function_makes_ops_that_load(release, sdk, tensorflow, tmp_path):
    lines = "tensorflow_add_op(classic a.cc)\ntensorflow_add_op(plain PORTABLE b.cc)"
    files = {"a.cc": CLASSIC, "b.cc": portable("AddTwo", 2)}
    configure(tmp_path, sdk(release), lines, files)
    run("cmake", "--build", tmp_path / "build")
    classic, plain = (tmp_path / f"build/{name}.so" for name in ("classic", "plain"))
    code = """
classic, plain = map(tf.load_op_library, sys.argv[1:])
answer = plain.add_two(classic.add_amount([1.0, 2.0])).numpy().tolist()"""
    assert answer(tensorflow(release), code, classic, plain) == [4, 5]
    assert not [name for name in elf.read(plain).needed if "tensorflow" in name]
    assert elf.read(classic).defines("tfsmith_built_for_" + release.replace(".", "_"))


def test_the_framework_target_has_the_flags_and_a_missing_symbol_fails_the_link(sdk, tmp_path):
    lines = """
set(CMAKE_CXX_STANDARD 11)
add_library(flags OBJECT flags.cc)
target_link_libraries(flags TensorFlow::framework)
tensorflow_add_op(gap gap.cc)"""
    files = {"flags.cc": NEEDS_FLAGS, "gap.cc": "int Absent();\nint value = Absent();"}
    configure(tmp_path, sdk("2.22.0"), lines, files)
    run("cmake", "--build", tmp_path / "build", "--target", "flags")
    assert "Absent()" in run("cmake", "--build", tmp_path / "build", "--target", "gap", status=2)


def test_pkg_config_has_the_flags_too(sdk, tmp_path):
    env = {**os.environ, "PKG_CONFIG_PATH": str(sdk("2.22.0") / "lib/pkgconfig")}
    script = 'eval c++ -shared -fPIC a.cc "$(pkg-config --cflags --libs tensorflow_framework)"'
    run("sh", "-c", script, cwd=write(tmp_path, {"a.cc": NEEDS_FLAGS}), env=env, errors="replace")


@pytest.mark.parametrize("release", ["2.14.1", "2.22.0"])
def test_the_include_folder_alone_serves_an_old_source(release, sdk, tensorflow, tmp_path):
    write(tmp_path, {"a.cc": OLD_HABITS})
    run("c++", "-std=c++17", "-I", sdk(release) / "include", "a.cc", cwd=tmp_path)
    assert run(tmp_path / "a.out").split() == [*release.split(".")[:2], release]
    own = installs.find(tensorflow(release)).includes[0] / "tensorflow/core/public/version.h"
    assert "tfsmith" not in own.read_text()


def test_cuda_sources_need_the_cuda_language(sdk, tmp_path):
    lines, files = "tensorflow_add_op(a a.cu.cc)", {"a.cu.cc": ""}
    assert "enable_language(CUDA)" in configure(tmp_path, sdk("2.22.0"), lines, files, status=1)


GPU_KERNEL = """\
#define EIGEN_USE_GPU
#include "tensorflow/core/util/gpu_kernel_helper.h"
#if !GOOGLE_CUDA
#error
#endif
__global__ void Clear(int n, float* y) { GPU_1D_KERNEL_LOOP(i, n) y[i] = 0; }
void Launch(float* y) { Clear<<<1, 1>>>(1, y); }
"""


@slow
def test_the_cmake_function_compiles_cuda(sdk, tensorflow, tmp_path):
    toolkit = nvcc.choose("12.5", ["80"])
    settings = [f"-DCMAKE_CUDA_COMPILER={toolkit.program}", "-DCMAKE_CUDA_ARCHITECTURES=80"]
    lines, files = "tensorflow_add_op(a a.cc a.cu.cc)", {"a.cc": CLASSIC, "a.cu.cc": GPU_KERNEL}
    said = configure(tmp_path, sdk("2.22.0"), lines, files, *settings, languages="CXX CUDA")
    assert "is built for CUDA" not in said
    run("cmake", "--build", tmp_path / "build")
    assert b"-arch sm_80" in (tmp_path / "build/a.so").read_bytes()
    assert add_amount(tensorflow("2.22.0"), tmp_path / "build/a.so") == [2, 3]


@pytest.mark.parametrize(("folder", "shell"), [("缓存", ""), ("my cache's", "eval")])
def test_the_printed_flags_work_in_a_shell(folder, shell, cli, tensorflow, tmp_path):
    arguments = ["flags", "--python", tensorflow("2.22.0")]
    env = {"TFSMITH_CACHE": tmp_path / folder}
    printed = cli(*arguments, env=env).stdout
    write(tmp_path, {"a.cc": NEEDS_FLAGS + OLD_HABITS})
    run("sh", "-c", f"{shell} c++ -fsyntax-only a.cc $1", "sh", printed, cwd=tmp_path)
    lists = cli(*arguments, "--json", env=env).json
    assert shlex.split(printed) == lists["compile"] + lists["link"]
    assert shlex.split(cli(*arguments, "cuda", env=env).stdout) == lists["cuda"]


@slow
@pytest.mark.parametrize("release", ["2.14.1", "2.22.0"])
def test_the_printed_flags_build_a_gpu_op_that_loads(release, cli, tensorflow, tmp_path):
    lists = cli("flags", "--tf", release, "--json").json
    write(tmp_path, {"a.cc": CLASSIC, "a.cu": GPU_KERNEL})
    toolkit = nvcc.choose("12.5", ["80"])
    run(toolkit.program, *lists["cuda"], "-c", "a.cu", cwd=tmp_path)
    link = [*lists["link"], f"-L{toolkit.libraries}", "-lcudart_static"]
    run("c++", "-shared", *lists["compile"], "a.cc", "a.o", *link, "-o", "a.so", cwd=tmp_path)
    assert add_amount(tensorflow(release), tmp_path / "a.so") == [2, 3]
