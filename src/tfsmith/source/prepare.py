"""From a request to its plan: finds the source, reads the facts, and calls the planner."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tfsmith import releases
from tfsmith.host import platforms
from tfsmith.problems import Diagnosis, TfsmithError
from tfsmith.source import cuts, routes
from tfsmith.source.plan import Plan
from tfsmith.source.planning import survey
from tfsmith.source.planning.planner import make_plan
from tfsmith.source.request import BuildRequest, patches
from tfsmith.source.routes import origins
from tfsmith.source.routes.origins import Origin


def plan(request: BuildRequest) -> Plan:
    """Return the plan. A tag is planned from the table; any other source is fetched and read.

    So is a tag with `--for`, as only its tree says where each kernel is.
    Raises TfsmithError with every reason why the request cannot work.
    """
    origin = origins.locate(request)
    _check_models(origin)
    return _plan(origin, None if request.models else origin.release)


def plan_from_tree(request: BuildRequest) -> Plan:
    """Return the plan to run. A tag is fetched once the table allows it; then its tree wins."""
    return plan_from(origins.locate(request))


def plan_from(origin: Origin) -> Plan:
    """Return the plan to run, for a source that has been located."""
    from tfsmith.source.running import distdirs, reachability

    _check_models(origin)
    if origin.release and origin.stage and not origin.stage.provided():
        _runnable(_plan(origin, origin.release))
    if origin.stage and not origin.pinned.site.bundle:
        distdirs.adopt([origin.stage], origin.pinned.site.distdirs)
        _raise(reachability.of_stages([origin.stage], routes.of(origin.pinned)))
    made = _runnable(_plan(origin, None))
    distdirs.adopt(made.provisions, made.site.distdirs)
    _raise(reachability.of_plan(made))
    return made


def _raise(problems: Sequence[Diagnosis]) -> None:
    if problems:
        raise TfsmithError(*problems)


def _check_models(origin: Origin) -> None:
    """A wrong model, or a release that cannot do it, is refused before any download."""
    if (request := origin.pinned).models or request.ops:
        from tfsmith.source.selective import selection

        selection.check(request)
        if origin.release:
            system = _platform(request).system
            selection.check_release(request, releases.recipe(origin.release, system))


def _platform(request: BuildRequest) -> platforms.Platform:
    return platforms.parse(request.platform) if request.platform else platforms.current()


def _runnable(made: Plan) -> Plan:
    _raise(made.blockers)
    return made


def _plan(origin: Origin, release: releases.Release | None) -> Plan:
    request = origin.pinned
    platform = _platform(request)
    kernels = tree = None
    if release:
        recipe = releases.recipe(release, platform.system)
    else:
        from tfsmith.source.running import distdirs, stages  # planning a tag needs none of it

        if origin.stage:
            distdirs.adopt([origin.stage], request.site.distdirs)
            origin = _inside(origin, stages.provide(origin.stage, routes.of(request)))
        tree = Path(stages.resolve_placeholders(origin.tree))
        recipe = releases.read_tree(tree, platform.system)
        fitted = tuple(patches.fitted(patch, tree) for patch in request.patches)
        origin = replace(origin, pinned=replace(origin.pinned, patches=fitted))
        if request.models:
            from tfsmith.source.selective import selection

            kernels = selection.select(request, recipe, tree)
    host = (survey.elsewhere if request.platform else survey.here)(request, platform, recipe)
    made = make_plan(origin, recipe, host, kernels)
    if tree:
        cuts.check(made.cuts, tree)
    return made


def _inside(origin: Origin, fetched: Path) -> Origin:
    """Returns the origin with its tree's own folder, which an archive names as it likes."""
    entries = list(fetched.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return replace(origin, tree=f"{origin.tree}/{entries[0].name}")
    return origin
