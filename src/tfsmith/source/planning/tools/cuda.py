"""Chooses the CUDA of a build: one that Bazel downloads, the machine's, or conda-forge's."""

import re
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from tfsmith import versions
from tfsmith.problems import diagnose
from tfsmith.releases import Fact, Range, version_key
from tfsmith.releases.cuda import cuda_images, downloadable_cudas, provisionable_cudas
from tfsmith.source.plan import BuildCompiler
from tfsmith.source.planning import nearest
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.source.planning.tools import gpus
from tfsmith.source.steps import Link, Shadow

WINDOWS_ROOT = "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"
ONLY_CUDA_NCCL = Range("1.8", "1.12")  # releases for which NCCL 1.3 means "fetch it"
# Their configure searches TF_CUDA_PATHS, and looks nowhere else for cuDNN once it is told a folder.
SEARCHING = Range("1.14")
# Their own tools link with the driver's library, which a machine with no GPU lacks.
NEED_DRIVER_STUB = Range("1.4", "1.13")
CLANG_KNOWS = Range(None, "9.0")  # the GPUs that clang 18 compiles for
NVTX = "cuda-nvtx-dev=12.4"
PARTS = (
    *("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-driver-dev", "cuda-cccl"),
    *("cuda-cupti-dev", "cuda-nvml-dev", "cuda-nvprune", "libnvjitlink-dev"),
    *("libcublas-dev", "libcufft-dev", "libcurand-dev", "libcusolver-dev", "libcusparse-dev"),
)


class BuildCuda(msgspec.Struct, frozen=True):
    """`libraries` is the folder of a provisioned CUDA's, which the result needs to run."""

    capabilities: tuple[str, ...]
    libraries: str | None = None


def choose(builder: PlanBuilder) -> BuildCuda | None:
    """Return the build's CUDA, or None for a CPU build. The compiler is chosen to fit it."""
    recipe = builder.recipe
    if not builder.request.cuda:
        return None
    if not (tested := recipe.cuda.value):
        other = nearest.release_that(recipe, lambda each: each.cuda.value)
        system = "native Windows" if builder.windows else "macOS"
        fix = f"build {other}, the nearest release that has it" if other else "leave out --cuda"
        fix += ", or build in WSL2, with --platform linux" if builder.windows else ""
        facts = {"release": builder.release, "system": system}
        builder.problems.append(diagnose("cuda-unsupported", (), fix, **facts))
        return None
    asked, libraries = gpus.wanted(builder), None
    if recipe.hermetic_cuda.value:
        cuda, cudnn = _downloaded(builder, tested, asked)
    else:
        cuda, cudnn, libraries = _local(builder, tested, asked)
    builder.cuda = cuda
    builder.tools |= {"cuda": cuda, "cudnn": cudnn}
    return BuildCuda(gpus.choose(builder, cuda, asked), libraries)


def conda_specs(cuda: str, cudnn: str) -> list[str]:
    """Return the packages of a toolkit from conda-forge."""
    return [f"cuda-version={cuda}", f"cudnn={cudnn}", *PARTS]


def apply(builder: PlanBuilder, cuda: BuildCuda, compiler: BuildCompiler) -> None:
    """Tell configure and Bazel of CUDA."""
    recipe, listed = builder.recipe, gpus.listed(cuda.capabilities)
    configs = recipe.wheel.value.cuda_configs if builder.request.target == "wheel" else ("cuda",)
    # configure insists on a compiler of the machine's, so with Bazel's own it is told of no CUDA.
    if compiler.cc:
        builder.answer(TF_NEED_CUDA="1", TF_CUDA_CLANG=str(int(compiler.family == "clang")))
        builder.answer(
            TF_CUDA_COMPUTE_CAPABILITIES=listed, HERMETIC_CUDA_COMPUTE_CAPABILITIES=listed
        )
    if not recipe.hermetic_cuda.value:
        builder.building += [f"--config={name}" for name in configs]
        return
    if not compiler.cc or any(each not in CLANG_KNOWS for each in cuda.capabilities):
        configs = ("nvcc_clang", *configs[1:])  # it includes --config=cuda
        reason = "nvcc supports newer GPUs than clang does; clang compiles the rest"
        builder.choose("kernels", "compiled by nvcc", reason)
    builder.building += [f"--config={name}" for name in configs]
    # These come last, as each of those configs sets its own.
    variables = {"HERMETIC_CUDA_COMPUTE_CAPABILITIES": listed}
    variables |= {
        name: builder.env[name] for name in builder.env if name.startswith("HERMETIC_CUD")
    }
    builder.building += [f"--repo_env={name}={value}" for name, value in variables.items()]


def _downloaded(
    builder: PlanBuilder, default: str, capabilities: tuple[str, ...]
) -> tuple[str, str]:
    offered, asked = downloadable_cudas(builder.recipe.release), _asked(builder)
    fits = partial(gpus.all_known, capabilities)

    if asked and asked != versions.minor(default):
        if asked not in offered:
            _refuse(builder, asked, [versions.minor(default), *offered], fits)
            return default, str(builder.recipe.cudnn.value)
        chosen, reason = asked, "as asked"
    elif not asked and not fits(default) and any(map(fits, offered)):
        chosen = min(filter(fits, offered), key=version_key)
        reason = f"the release's own CUDA {default} does not support these GPUs"
    else:
        cudnn = str(builder.recipe.cudnn.value)
        if asked in offered:  # a tree's own default can be newer than its published wheel's CUDA
            builder.env["HERMETIC_CUDA_VERSION"] = offered[asked][0]
        builder.choose(
            "cuda", f"{default}, cuDNN {cudnn}", "Bazel downloads both", builder.recipe.cuda
        )
        return default, cudnn
    cuda, cudnn = offered[chosen]
    builder.env |= {"HERMETIC_CUDA_VERSION": cuda, "HERMETIC_CUDNN_VERSION": cudnn}
    fact = Fact(None, "XLA's cuda_redist_versions.bzl at nearby commits", inferred=True)
    builder.choose("cuda", f"{cuda}, cuDNN {cudnn}", f"{reason}; Bazel downloads both", fact)
    return cuda, cudnn


def _local(
    builder: PlanBuilder, tested: str, capabilities: tuple[str, ...]
) -> tuple[str, str, str | None]:
    """These releases read a toolkit on the machine; a later minor of the same major serves."""
    host, asked = builder.host, _asked(builder)
    x86_linux = (builder.system, host.platform.machine) == ("linux", "x86_64")
    offered = provisionable_cudas(builder.recipe.release) if x86_linux else {}
    accepted = Range(tested, versions.major(tested))
    fits = partial(gpus.all_known, capabilities)

    if asked and asked not in accepted and asked not in offered:
        _refuse(builder, asked, [tested, *offered], fits)
        asked = None
    if asked:
        offered = {name: both for name, both in offered.items() if name == asked}
        accepted = Range(asked, asked)
    cudnn = str(builder.recipe.cudnn.value)
    fitting = [each for each in host.toolkits if each.version in accepted]
    fitting.sort(
        key=lambda each: (not each.cudnn, not fits(each.version), version_key(each.version))
    )
    whole = fitting and versions.major(fitting[0].cudnn or "") == versions.major(cudnn)
    # Another machine is taken to have the release's own CUDA, if NVIDIA has an image with it.
    if offered and not whole and (host.here or version_key(asked or tested) >= (12,)):
        return _provisioned(builder, *next(iter(offered.values())))
    cuda = asked or tested
    root = f"{WINDOWS_ROOT}/v{cuda}" if builder.windows else "/usr/local/cuda"
    if fitting:
        cuda, root = versions.minor(fitting[0].version), fitting[0].root.as_posix()
        if not fitting[0].cudnn:
            builder.blockers.append(
                diagnose("cudnn-not-found", [f"looked in  {root}"], cudnn=cudnn)
            )
        cudnn = fitting[0].cudnn or cudnn
    elif host.here:
        _lacks(builder, cuda, cudnn)
    _choose_image(builder, cuda)
    _name_toolkit(builder, root, cuda, cudnn, pinned=bool(host.here or asked or builder.windows))
    reason = f"{builder.release} was tested with CUDA {tested}, and reads it from the machine"
    builder.choose("cuda", f"{cuda}, cuDNN {cudnn} ({root})", reason, builder.recipe.cuda)
    return cuda, cudnn, None


def _provisioned(builder: PlanBuilder, cuda: str, cudnn: str) -> tuple[str, str, str]:
    reason = "no suitable CUDA is known to be installed"
    prefix = builder.conda(conda_specs(cuda, cudnn), f"nvcc and cuDNN: {reason}")
    nvtx = builder.conda([NVTX], "headers for the profiler, which serve any CUDA 12")
    # The build expects NVIDIA's own layout, with every header in one folder.
    root, target = f"{builder.work}/cuda", "targets/x86_64-linux"
    builder.setup += [
        *(Link(f"{prefix}/{name}", f"{root}/{name}") for name in ("bin", "nvvm", "targets")),
        Link(f"{prefix}/{target}/lib", f"{root}/lib64"),
        Shadow(f"{prefix}/{target}/include", f"{root}/include", ()),
        Link(f"{nvtx}/{target}/include/nvtx3", f"{root}/include/nvtx3"),
    ]
    builder.answer(TF_CUDA_VERSION=cuda, TF_CUDNN_VERSION=versions.major(cudnn))
    builder.answer(CUDA_TOOLKIT_PATH=root, TF_CUDA_PATHS=f"{root},{prefix}")
    if versions.major(cuda) != versions.major(str(builder.recipe.cuda.value)):
        reason += f"; the result needs CUDA {cuda.split('.')[0]} to run, unlike the stock one"
    builder.choose("cuda", f"{cuda}, cuDNN {cudnn} (conda-forge)", reason, builder.recipe.cuda)
    return cuda, cudnn, f"{prefix}/lib"


def _name_toolkit(builder: PlanBuilder, root: str, cuda: str, cudnn: str, *, pinned: bool) -> None:
    """Unless the versions are `pinned`, configure takes those that the machine has, if it can."""
    searches = builder.release in SEARCHING
    if pinned or not searches:
        builder.answer(TF_CUDA_VERSION=cuda, TF_CUDNN_VERSION=versions.major(cudnn))
    paths = root if builder.windows else f"{root},/usr"
    builder.answer(CUDA_TOOLKIT_PATH=root, TF_CUDA_PATHS=paths)
    if not searches:
        builder.answer(CUDNN_INSTALL_PATH=root)  # it goes on to ldconfig's list
    if builder.release in ONLY_CUDA_NCCL:
        builder.answer(TF_NCCL_VERSION="1.3")
    if builder.release in NEED_DRIVER_STUB and builder.system == "linux" and not builder.host.gpus:
        folder = f"{builder.work}/driver"
        builder.setup.append(Link(f"{root}/lib64/stubs/libcuda.so", f"{folder}/libcuda.so.1"))
        builder.env["LD_LIBRARY_PATH"] = f"{folder}:{root}/lib64"
        builder.building.append(f"--action_env=LD_LIBRARY_PATH={builder.env['LD_LIBRARY_PATH']}")


def _lacks(builder: PlanBuilder, cuda: str, cudnn: str) -> None:
    evidence = [f"installed  CUDA {each.version} in {each.root}" for each in builder.host.toolkits]
    fix = f"install CUDA {cuda} and cuDNN {cudnn}"
    if distro := next(iter(cuda_images(cuda)), None):
        fix += ", or build in a container that has them: "
        fix += f"tfsmith plan {builder.release} --cuda --platform {distro} --dockerfile"
    builder.blockers.append(diagnose("cuda-not-found", evidence, fix, cuda=cuda))


def _choose_image(builder: PlanBuilder, cuda: str) -> None:
    images, distro = cuda_images(cuda), builder.host.platform.distro
    builder.image = images.get(distro or "")
    if not builder.image:
        fix = f"use --platform {next(iter(images))}" if images else None
        facts = {"cuda": cuda, "distro": distro or builder.system}
        builder.no_image = diagnose("cuda-image-missing", (), fix, **facts)


def _asked(builder: PlanBuilder) -> str | None:
    text = (builder.request.cuda_version or "").strip()
    if text and not re.fullmatch(r"\d{1,2}\.\d{1,2}(\.\d{1,4})?", text):
        message = f"--cuda-version {text[:40]}: give one such as 12.8"
        builder.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))
        return None
    return versions.minor(text) or None


def _refuse(
    builder: PlanBuilder, asked: str, takes: Iterable[str], fits: Callable[[str], bool]
) -> None:
    def distance(version: str) -> tuple[bool, int, int]:
        (major, minor), (ours, its) = version_key(asked), version_key(version)[:2]
        return not fits(version), abs(major - ours), abs(minor - its) if major == ours else -its

    versions = sorted(set(takes), key=version_key)
    facts = {"cuda": asked, "release": builder.release, "nearest": min(versions, key=distance)}
    evidence = [f"it takes  {', '.join(versions)}"]
    builder.problems.append(diagnose("cuda-version-refused", evidence, None, **facts))
