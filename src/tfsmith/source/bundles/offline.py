"""Plans a build that takes all that it would download from a bundle."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tfsmith import disk
from tfsmith.host import platforms
from tfsmith.problems import TfsmithError, diagnose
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
    theirs, ours = f"{contents.system}/{contents.machine}", f"{platform.system}/{platform.machine}"
    if theirs != ours:
        raise TfsmithError.of("bundle-foreign", theirs=theirs, ours=ours)
    entry = f"{KIND}/{contents.release}-{digest}"
    folder = f"{CACHE}/{entry}"
    stages.provide(Stage("Unpack the bundle", str(file), (Unpack(str(file), folder),), entry))

    own = Path(stages.resolve_placeholders(folder), index.DOWNLOADS)
    folders = (*given.site.distdirs, *([str(own)] if own.is_dir() else []))
    site = replace(given.site, bundle=folder, vendored=contents.repositories, distdirs=folders)
    origin = _origin(contents, replace(given, site=site), meant, folder)
    _require([origin.stage] if origin.stage else [], contents, folders)
    made = prepare.plan_from(origin)
    _require([*made.provisions, *made.building], contents, folders)

    def fed(part: tuple[Stage, ...]) -> tuple[Stage, ...]:
        return tuple(
            replace(
                stage, steps=tuple(_from_bundle(step, contents, folder) for step in stage.steps)
            )
            for stage in part
        )

    warnings = made.warnings
    if contents.glibc and platform.glibc and platform.glibc not in Range(contents.glibc):
        warnings += (diagnose("bundle-newer-glibc", theirs=contents.glibc, ours=platform.glibc),)
    provisions, building = fed(made.provisions), fed(made.building)
    return replace(made, provisions=provisions, building=building, warnings=warnings)


@contextmanager
def verification_plan(file: Path) -> Iterator[Plan]:
    """Yield the plan of a bundle that has just been gathered, and then drop its unpacked copy."""
    made = plan(file, BuildRequest("", site=NetworkOptions(prefetching=True)))
    try:
        yield made
    finally:
        disk.remove_tree(Path(stages.resolve_placeholders(str(made.site.bundle))))


def requirements(step: steps.Environment) -> tuple[str, ...]:
    """Return what an environment needs of PyPI, as a bundle's index lists it."""
    own = ("the wheel's requirements",) if step.wheels else ()
    return (f"Python {step.version}", *step.requirements, *step.no_deps, *own)


def _origin(contents: Index, given: BuildRequest, meant: Collection[str], folder: str) -> Origin:
    gathered, plain = contents.request, BuildRequest("")
    fields = msgspec.structs.asdict(given)
    chosen = {
        name: value
        for name, value in fields.items()
        if name in meant or value != getattr(plain, name)
    }
    if "cpu" in chosen:
        chosen.setdefault("cpu_flags", None)
    named = (given.source, given.ref) in (contents.asked, (gathered.source, gathered.ref))
    # A checkout that is here wins over its copy, as it may have been edited.
    if given.source and (not named or os.path.exists(os.path.expanduser(given.source))):
        other = origins.locate(replace(gathered, **{"ref": None, "sha256": None} | chosen))
        if not other.release or other.pinned.source != gathered.source or gathered.ref:
            return other
    request = replace(gathered, **chosen | {"source": gathered.source, "ref": gathered.ref})
    if not Path(stages.resolve_placeholders(folder), index.SOURCE).is_dir():
        return origins.locate(request)
    return Origin(f"the bundle's copy of {gathered.source}", f"{folder}/{index.SOURCE}", request)


def _require(needed: list[Stage], contents: Index, folders: tuple[str, ...]) -> None:
    """A step that would reach for the network could hang for minutes, or fail after the compile."""
    waiting = [stage for stage in needed if not stage.provided()]
    distdirs.adopt(waiting, folders)
    lacking = [downloads.file_name(step.urls[0]) for step in distdirs.wanted(waiting)]
    for step in (step for stage in waiting for step in stage.steps):
        if isinstance(step, steps.Install) and not _files(step, contents):
            lacking.append(f"{', '.join(step.specs)} from conda-forge")
        elif (
            isinstance(step, steps.Environment) and requirements(step) not in contents.requirements
        ):
            lacking.append(", ".join(requirements(step)))
    if lacking:
        raise TfsmithError.of("bundle-incomplete", [f"lacks  {each}" for each in lacking[:LISTED]])


def _files(step: steps.Install, contents: Index) -> tuple[str, ...]:
    """A later tfsmith may pin more of the same environment than the bundle's did."""
    same = (each for each in contents.conda if step.specs[: len(each.specs)] == each.specs)
    return next((each.files for each in same), ())


def _from_bundle(step: Step, contents: Index, folder: str) -> Step:
    if isinstance(step, steps.Install):
        files = tuple(f"{folder}/{index.CONDA}/{name}" for name in _files(step, contents))
        return replace(step, files=files)
    if isinstance(step, steps.Environment):
        return replace(step, index=f"{folder}/{index.WHEELS}")
    return step
