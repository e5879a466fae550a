"""Chooses the GPUs to compile for, and refuses those that a CUDA does not know."""

from tfsmith import releases
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import Range, Recipe, version_key
from tfsmith.releases.cuda import downloadable_cudas
from tfsmith.source.planning import nearest
from tfsmith.source.planning.builder import PlanBuilder
from tfsmith.toolchain import nvcc

COMMON = {
    "x86_64": ("3.5", "5.2", "6.0", "7.0", "7.5", "8.0", "9.0"),
    "aarch64": ("5.3", "6.2", "7.2", "8.7", "9.0"),  # the Jetsons, and Grace Hopper
}
DEFAULT_COUNT = 3
# Earlier releases refuse a name such as sm_90a, and have no kernel that it would speed up.
LETTERED = Range("2.18")


def wanted(builder: PlanBuilder) -> tuple[str, ...]:
    """Return the compute capabilities that were asked for, or else those of the GPUs present."""
    measured = [gpu.capability for gpu in builder.host.gpus if gpu.capability]
    named = builder.request.cuda_arch or measured
    try:
        archs = nvcc.architectures(named) if named else ()
    except TfsmithError as error:
        message = f"--cuda-arch: {error.diagnoses[0].summary}; give one such as 8.6 or sm_86"
        builder.problems.append(diagnose("bad-usage", message=message, command="tfsmith plan"))
        return ()
    if builder.release not in LETTERED:
        archs = tuple(dict.fromkeys(arch.rstrip("af") for arch in archs))
    digits = (arch.rstrip("af") for arch in archs)
    return tuple(f"{n[:-1]}.{n[-1]}{arch[len(n) :]}" for n, arch in zip(digits, archs, strict=True))


def known_to(cuda: str) -> Range:
    """Return the compute capabilities that a CUDA compiles for."""
    toolkit = releases.cuda_toolkit(cuda)
    return Range(toolkit.min_capability, toolkit.max_capability)


def all_known(capabilities: tuple[str, ...], cuda: str) -> bool:
    """Return whether a CUDA compiles for each of these."""
    return all(each in known_to(cuda) for each in capabilities)


def choose(builder: PlanBuilder, cuda: str, asked: tuple[str, ...]) -> tuple[str, ...]:
    """Return the capabilities to build for with this CUDA, given what `wanted` returned."""
    known, chosen = known_to(cuda), asked
    reason = ", ".join(dict.fromkeys(gpu.name for gpu in builder.host.gpus if gpu.capability))
    if builder.request.cuda_arch:
        reason = "as asked"
    elif not asked:
        common = COMMON[builder.host.platform.machine]
        chosen = tuple(each for each in common if each in known)[-DEFAULT_COUNT:]
        reason = f"no GPU was found, so these are common ones for CUDA {cuda}; see --cuda-arch"
    for capability in chosen:
        if capability not in known:
            _refuse(builder, cuda, capability)
    builder.choose("gpus", ", ".join(chosen), reason)
    return chosen


def listed(capabilities: tuple[str, ...]) -> str:
    """Return capabilities as TensorFlow's build takes them."""
    names = (f"sm_{each.replace('.', '')}" if each[-1].isalpha() else each for each in capabilities)
    return ",".join(names)


def _refuse(builder: PlanBuilder, cuda: str, capability: str) -> None:
    def fitting(recipe: Recipe) -> list[str]:
        versions = filter(None, (recipe.cuda.value, *downloadable_cudas(recipe.release)))
        return [each for each in versions if recipe.cuda.value and capability in known_to(each)]

    fix = f"give --cuda-arch a capability within {known_to(cuda)}"
    if own := fitting(builder.recipe):
        fix = f"use --cuda-version {min(own, key=version_key)}, the nearest that supports this GPU"
    elif other := nearest.release_that(builder.recipe, fitting):
        fix = f"build {other}, the nearest release whose CUDA supports this GPU"
    evidence = [f"this build uses CUDA {cuda}, which compiles for {known_to(cuda)}"]
    builder.problems.append(
        diagnose("gpu-arch-unsupported", evidence, fix, arch=capability, cuda=cuda)
    )
