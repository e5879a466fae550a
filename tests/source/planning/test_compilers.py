"""Every compiler and CUDA that a plan can provision on Linux, installed and tried for real."""

import re
import subprocess
import sys
from pathlib import Path

import conda_environments
import pytest

from tfsmith.host.platforms import Platform
from tfsmith.toolchain import conda

LINUX = Platform("linux")
COMPILERS = [*(f"gcc={major}" for major in range(7, 15)), "clang=16", "clang=17", "clang=18"]
KERNEL = "//tensorflow/core/kernels:fill_functor_gpu"


def test_every_environment_is_locked_and_each_compiler_is_tried():
    every = [
        specs for specs in conda_environments.every(LINUX) if not re.search("=[56]$", specs[0])
    ]
    assert [specs for specs in every if not conda.locked(specs, LINUX)] == []
    named = (re.fullmatch(r"(gxx_impl_linux-64|clangxx)=(\d+)", specs[0]) for specs in every)
    found = {f"{'clang' if each[1] == 'clangxx' else 'gcc'}={each[2]}" for each in named if each}
    assert found == set(COMPILERS)


@pytest.mark.toolchain
def test_a_lock_that_cannot_be_met_gives_way_with_a_warning(monkeypatch, tmp_path):
    warned = []
    monkeypatch.setattr(
        conda, "_locks", lambda: {conda.lock_key(["patchelf"], LINUX): "patchelf=0=x"}
    )
    monkeypatch.setattr(conda.progress, "warn", warned.append)
    conda.install(["patchelf"], tmp_path / "prefix")
    assert [each.id for each in warned] == ["conda-lock-stale"]
    assert (tmp_path / "prefix/bin/patchelf").exists()


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_compiles_links_and_runs_with_the_plans_own_flags(cli, small_checkout, compiler):
    target = ("--target", "//tensorflow/demo:answer", "--compiler", compiler, "--json")
    ran = cli("build", small_checkout, "--from", "debian", *target)
    assert "conda-lock-stale" not in ran.stderr
    assert subprocess.check_output(ran.json["files"]) == b"42\n"


@pytest.mark.slow
def test_one_of_tensorflows_gpu_kernels_compiles_with_a_provisioned_nvcc(cli):
    words = ("--target", KERNEL, "--cuda-arch", "8.6", "--cuda-version", "12.2", "--json")
    only_objects = ("--", "--output_groups=compilation_outputs")
    (kernel, *_) = cli("build", "2.14.1", "--from", "debian", *words, *only_objects).json["files"]
    tools = conda.environment(["cuda-version=12.2", "cuda-cuobjdump"])
    listed = subprocess.check_output([tools / "bin/cuobjdump", "--list-elf", "--list-ptx", kernel])
    assert b"sm_86.cubin" in listed
    assert b"EigenMetaKernel" in Path(kernel).read_bytes()


@pytest.mark.slow
def test_the_release_table_agrees_with_the_registries():
    script = Path(__file__).parents[3] / "scripts/check_releases.py"
    assert subprocess.check_output([sys.executable, script]).endswith(b"The table agrees.\n")
