"""Says how far a plan's route is proved, and how long it should take."""

from typing import Literal

from tfsmith import versions
from tfsmith.releases import published
from tfsmith.source.plan import BuildCompiler, Outlook
from tfsmith.source.planning import resources
from tfsmith.source.planning.builder import PlanBuilder


def estimate(builder: PlanBuilder, compiler: BuildCompiler, kind: str) -> Outlook:
    """Return the outlook of a plan whose choices have all been made."""
    request = builder.request
    cost = published.cost(builder.recipe.release, f"{kind}-for" if request.models else kind)
    hours = cost.core_hours * (published.CUDA_FACTOR if builder.cuda else 1) / builder.jobs
    memory = builder.heap + builder.jobs * resources.JOB_MEMORY[request.cuda]
    basis = cost.basis + ("" if builder.host.here else "; that machine's size is not known")
    disk = resources.disk_gb(builder) * 10**9
    return Outlook(*_proof(builder, compiler), round(hours, 2), builder.jobs, memory, disk, basis)


def _proof(
    builder: PlanBuilder, compiler: BuildCompiler
) -> tuple[Literal["tested", "published", "inferred"], str]:
    request, recipe, machine = builder.request, builder.recipe, builder.host.platform.machine
    if builder.route.is_tested():
        return "tested", "on Debian 12, with gcc 12 and the default options"
    if request.label or request.models or request.cross:
        return "inferred", "each part has run in another build, but this combination has not"
    major, toolkit = versions.major(compiler.version), builder.cuda and versions.minor(builder.cuda)
    ours = published.Build("this plan", compiler.family, major, toolkit)
    builds = published.builds(recipe, machine, request.target)
    for build in builds:
        if not build.differences(ours):
            return "published", f"{build.name}, with {build.tools}"
    if not builds:
        return (
            "inferred",
            f"no {request.target} of {recipe.release.minor} on this system is on record",
        )
    nearest = min(builds, key=lambda build: len(build.differences(ours)))
    return "inferred", f"the nearest is {nearest.name}, with {nearest.tools}"
