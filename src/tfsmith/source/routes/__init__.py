"""Gives a request the route that its `--from` names."""

from msgspec.structs import replace

from tfsmith.source.plan import Plan
from tfsmith.source.request import BuildRequest
from tfsmith.source.routes.debian import DebianRoute
from tfsmith.source.routes.upstream import Route

_ROUTES = {"upstream": Route, "debian": DebianRoute}


def of(request: BuildRequest) -> Route:
    """Return the route of a request."""
    return _ROUTES[request.origin](request)


def of_plan(plan: Plan) -> Route:
    """Return the route of a plan, with the credentials that its stored request lacks."""
    return of(replace(plan.pinned, site=plan.site))


def as_stored(request: BuildRequest) -> BuildRequest:
    """Return what a request in a manifest or a bundle meant when it was written."""
    # A request that names no processor is from when the default was any processor.
    return of(replace(request, cpu=request.cpu or "baseline")).as_stored()
