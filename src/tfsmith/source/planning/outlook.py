"""Says how far a plan's route is proved, and how long it should take."""

from typing import Literal

from tfsmith import versions
from tfsmith.releases import published, pypi
from tfsmith.source.plan import BuildCompiler, Outlook
from tfsmith.source.planning import resources
from tfsmith.source.planning.builder import PlanBuilder

Proof = tuple[Literal["tested", "published", "inferred"], str]


def estimate(builder: PlanBuilder, compiler: BuildCompiler, kind: str) -> Outlook:
    """Return the outlook of a plan whose choices have all been made. `kind` names its cost."""
    cost = published.cost(builder.recipe.release, _cost_table(builder, kind))
    core_hours = cost.core_hours
    if builder.request.onednn:
        core_hours += cost.onednn_hours
    if not compiler.quick:
        core_hours *= cost.plain_factor
    if builder.cuda:
        core_hours *= published.CUDA_FACTOR

    basis = cost.basis
    if builder.host.here:
        basis += "; scaled to the measured speed of this processor"
    else:
        basis += "; that machine's size and speed are not known"
    proof, evidence = _proof(builder, compiler)
    return Outlook(
        proof=proof,
        evidence=evidence,
        hours=round(core_hours * builder.host.relative_time / builder.jobs, 3),
        jobs=builder.jobs,
        memory=builder.heap + builder.jobs * resources.JOB_MEMORY[builder.request.cuda],
        disk=resources.disk_gb(builder) * 10**9,
        basis=basis,
    )


def _cost_table(builder: PlanBuilder, kind: str) -> str:
    if builder.request.models:
        return f"{kind}-for"
    if builder.request.whole and not builder.route.has_llvm:
        return f"{kind}-cut"
    return kind


def _proof(builder: PlanBuilder, compiler: BuildCompiler) -> Proof:
    request = builder.request
    if builder.route.is_tested():
        return "tested", "on Debian 12, with the default compiler and options"
    if request.label or request.models or request.cross:
        return "inferred", "each part has run in another build, but this combination has not"

    builds = published.builds(builder.recipe, builder.host.platform.machine, request.target)
    if not builds:
        release = builder.recipe.release
        minor = release.minor
        if request.target == "wheel" and pypi.has_wheel(release, builder.system, builder.machine):
            return "inferred", f"PyPI has a wheel of {minor} for this system, by unknown tools"
        return "inferred", f"no {request.target} of {minor} on this system is on record"
    toolkit = builder.cuda and versions.minor(builder.cuda)
    ours = published.Build("this plan", compiler.family, versions.major(compiler.version), toolkit)
    nearest = min(builds, key=lambda build: len(build.differences(ours)))
    if nearest.differences(ours):
        return "inferred", f"the nearest is {nearest.name}, with {nearest.tools}"
    return "published", f"{nearest.name}, with {nearest.tools}"
