"""Checks a source build by planning it, so that doctor and `build` cannot disagree."""

from collections.abc import Iterator
from pathlib import Path

from tfsmith.doctor.report import Findings, Host
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import Recipe, Release, compilers
from tfsmith.source import prepare
from tfsmith.source.request import BuildRequest

_TOOLS = ("python", "compiler", "bazel", "jdk")
_UNTRIED = "its downloads were not tried; behind a firewall, see --mirror and --prefetch"
_NOT_OF_THE_MACHINE = ("source-unpinned",)


def planned(release: Release, python: Path | None) -> Findings:
    """Return what stops the build of a release's wheel, and the tools that it would use."""
    spec = str(python) if python else None
    try:
        plan = prepare.plan(BuildRequest(release.version, python=spec))
    except TfsmithError as error:
        return Findings(error.diagnoses)
    tools = (f"{one.name} {one.value}" for one in plan.choices if one.name in _TOOLS)
    return Findings(
        faults=plan.blockers,
        warnings=tuple(one for one in plan.warnings if one.id not in _NOT_OF_THE_MACHINE),
        notes=(*tools, _UNTRIED),
    )


def by_hand(recipe: Recipe, host: Host) -> Findings:
    """Return a warning for each installed tool that would fail a build made without tfsmith."""
    return Findings(warnings=(*_bazel(recipe, host), *_compiler(recipe, host)))


def _bazel(recipe: Recipe, host: Host) -> Iterator[Diagnosis]:
    accepted = recipe.bazel_range.value
    if not host.bazels or any(bazel.version in accepted for bazel in host.bazels):
        return
    bazel = host.bazels[0]
    release = recipe.release.version
    yield diagnose(
        "bazel-too-old" if accepted.starts_after(bazel.version) else "bazel-too-new",
        [f"found  {bazel.path}", f"needs  {accepted}"],
        f"tfsmith build {release}  # fetches Bazel {recipe.bazel.value}",
        bazel=bazel.version,
        release=release,
    )


def _compiler(recipe: Recipe, host: Host) -> Iterator[Diagnosis]:
    ranges: compilers.Accepted = {one.family: one.range for one in recipe.compilers.value}
    known = [compiler for compiler in host.compilers if compiler.family in ranges]
    verdicts = [compilers.verdict(ranges, each.family, each.version) for each in known]
    # Elsewhere no compiler can be provisioned, and the plan has already said so.
    if host.system == "linux" and known and "fits" not in verdicts:
        yield diagnose(
            f"compiler-{verdicts[0]}",
            ["needs  " + " or ".join(f"{family} {span}" for family, span in ranges.items())],
            f"tfsmith build {recipe.release.version}  # provisions one that fits",
            compiler=known[0],
            release=recipe.release.version,
        )
