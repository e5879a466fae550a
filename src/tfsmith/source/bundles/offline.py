"""Plans a build that takes all that it would download from a bundle."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tfsmith import disk
from tfsmith.host import platforms
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import Range
from tfsmith.source import prepare, steps
from tfsmith.source.bundles import index
from tfsmith.source.bundles.index import Index
from tfsmith.source.plan import Plan
from tfsmith.source.request import BuildRequest, NetworkOptions
from tfsmith.source.routes import origins
from tfsmith.source.routes.origins import Origin
from tfsmith.source.running import distdirs, stages
from tfsmith.source.steps import CACHE, Stage, Step, Unpack
from tfsmith.toolchain import downloads

KIND = "bundle"
LISTED = 8


def plan(file: Path, given: BuildRequest, meant: Collection[str] = ()) -> Plan:
    """Return the plan to run. Raises TfsmithError, which names all that the bundle lacks.

    A field of `given` that is at its default, and not among `meant`, is as in the bundle. Its
    source can be empty.
    """
    contents, digest = index.read(file)
    platform = platforms.current()
    _check_platform(contents, platform)
    entry = f"{KIND}/{contents.release}-{digest}"
    folder = f"{CACHE}/{entry}"
    stages.provide(Stage("Unpack the bundle", str(file), (Unpack(str(file), folder),), entry))

    folders = given.site.distdirs
    bundled_downloads = stages.path_of(folder) / index.DOWNLOADS
    if bundled_downloads.is_dir():
        folders += (str(bundled_downloads),)
    site = replace(given.site, bundle=folder, vendored=contents.repositories, distdirs=folders)
    origin = _origin(contents, replace(given, site=site), meant, folder)
    if origin.stage:
        _require([origin.stage], contents, folders)
    made = prepare.plan_from(origin)
    _require([*made.provisions, *made.building], contents, folders)
    return replace(
        made,
        provisions=tuple(_stage_from_bundle(each, contents, folder) for each in made.provisions),
        building=tuple(_stage_from_bundle(each, contents, folder) for each in made.building),
        warnings=made.warnings + _glibc_warnings(contents.glibc, platform.glibc),
    )


@contextmanager
def verification_plan(file: Path) -> Iterator[Plan]:
    """Yield the plan of a bundle that has just been gathered, and then drop its unpacked copy."""
    made = plan(file, BuildRequest("", site=NetworkOptions(prefetching=True)))
    try:
        yield made
    finally:
        disk.remove_tree(stages.path_of(str(made.site.bundle)))


def requirements(step: steps.Environment) -> tuple[str, ...]:
    """Return what an environment needs of PyPI, as a bundle's index lists it."""
    listed = (f"Python {step.version}", *step.requirements, *step.no_deps)
    if step.wheels:
        listed += ("the wheel's requirements",)
    return listed


def _check_platform(contents: Index, platform: platforms.Platform) -> None:
    theirs = f"{contents.system}/{contents.machine}"
    ours = f"{platform.system}/{platform.machine}"
    if theirs != ours:
        raise TfsmithError.of("bundle-foreign", theirs=theirs, ours=ours)


def _glibc_warnings(theirs: str | None, ours: str | None) -> tuple[Diagnosis, ...]:
    if theirs and ours and ours not in Range(theirs):
        return (diagnose("bundle-newer-glibc", theirs=theirs, ours=ours),)
    return ()


def _origin(contents: Index, given: BuildRequest, meant: Collection[str], folder: str) -> Origin:
    """Return the source that the user named, if it is another, and otherwise the bundle's."""
    gathered = contents.request
    chosen = _chosen_fields(given, meant)
    if _may_name_other_source(contents, given):
        unpinned = replace(gathered, ref=None, sha256=None)
        other = origins.locate(replace(unpinned, **chosen))
        is_same_tag = other.release and other.pinned.source == gathered.source and not gathered.ref
        if not is_same_tag:
            return other
    request = replace(gathered, **chosen)
    request = replace(request, source=gathered.source, ref=gathered.ref)
    copy = f"{folder}/{index.SOURCE}"
    if stages.path_of(copy).is_dir():
        return Origin(f"the bundle's copy of {gathered.source}", copy, request)
    return origins.locate(request)


def _chosen_fields(given: BuildRequest, meant: Collection[str]) -> dict[str, Any]:
    """Return the fields of a request that replace those of the bundle's."""
    default = BuildRequest("")
    chosen = {}
    for name, value in msgspec.structs.asdict(given).items():
        if name in meant or value != getattr(default, name):
            chosen[name] = value
    if "cpu" in chosen:
        chosen.setdefault("cpu_flags", None)
    return chosen


def _may_name_other_source(contents: Index, given: BuildRequest) -> bool:
    if not given.source:
        return False
    bundled_names = (contents.asked, (contents.request.source, contents.request.ref))
    if (given.source, given.ref) not in bundled_names:
        return True
    # A checkout that is here wins over its copy, as it may have been edited.
    return os.path.exists(os.path.expanduser(given.source))


def _require(needed: list[Stage], contents: Index, folders: tuple[str, ...]) -> None:
    """Raise TfsmithError if these stages need what neither the bundle nor the cache has.

    A step that reached for the network could hang for minutes, or fail after the compile.
    """
    waiting = [stage for stage in needed if not stage.provided()]
    distdirs.adopt(waiting, folders)
    lacking = [downloads.file_name(step.urls[0]) for step in distdirs.wanted(waiting)]
    for stage in waiting:
        lacking += _lacking_packages(stage, contents)
    if lacking:
        raise TfsmithError.of("bundle-incomplete", [f"lacks  {each}" for each in lacking[:LISTED]])


def _lacking_packages(stage: Stage, contents: Index) -> Iterator[str]:
    for step in stage.steps:
        match step:
            case steps.Install() if not _conda_files(step, contents):
                yield f"{', '.join(step.specs)} from conda-forge"
            case steps.Environment() if requirements(step) not in contents.requirements:
                yield ", ".join(requirements(step))


def _conda_files(step: steps.Install, contents: Index) -> tuple[str, ...]:
    for environment in contents.conda:
        # A later tfsmith may pin more of the same environment than the bundle's did.
        if step.specs[: len(environment.specs)] == environment.specs:
            return environment.files
    return ()


def _stage_from_bundle(stage: Stage, contents: Index, folder: str) -> Stage:
    fed = tuple(_step_from_bundle(step, contents, folder) for step in stage.steps)
    return replace(stage, steps=fed)


def _step_from_bundle(step: Step, contents: Index, folder: str) -> Step:
    if isinstance(step, steps.Install):
        files = tuple(f"{folder}/{index.CONDA}/{name}" for name in _conda_files(step, contents))
        return replace(step, files=files)
    if isinstance(step, steps.Environment):
        return replace(step, index=f"{folder}/{index.WHEELS}")
    return step
