"""Finds out in seconds whether the hosts that a build must download from can be reached."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from tfsmith.problems import Diagnosis, diagnose
from tfsmith.source import routes
from tfsmith.source.plan import Plan
from tfsmith.source.routes.upstream import Route
from tfsmith.source.running import distdirs, stages
from tfsmith.source.steps import Stage

SECONDS = 5
VARIABLE = "TFSMITH_CHECK_HOSTS"


def of_stages(needed: Iterable[Stage], route: Route) -> list[Diagnosis]:
    """Return the problem, if one of these stages' downloads has no host that answers."""
    return _unreachable([step.urls for step in distdirs.wanted(needed)], route)


def of_plan(plan: Plan) -> list[Diagnosis]:
    """The same for a plan, with Bazel's hosts unless it may have all that it needs already."""
    route, site = routes.of_plan(plan), plan.site
    groups = [step.urls for step in distdirs.wanted(plan.provisions)]
    held = Path(stages.resolve_placeholders(plan.bazel.downloads or plan.bazel.output_base))
    own_flags = any("repositor" in flag or "distdir" in flag for flag in plan.pinned.bazel_args)
    if not (site.distdirs or own_flags or any(held.glob("*/*"))):
        groups.append(route.bazel_hosts())
    return [] if site.bundle else _unreachable(list(filter(None, groups)), route)


def _unreachable(groups: list[tuple[str, ...]], route: Route) -> list[Diagnosis]:
    """Any one URL of a group will do."""
    if os.environ.get(VARIABLE) == "0" or not groups:
        return []
    from concurrent.futures import ThreadPoolExecutor

    by_host = {urlsplit(url).netloc: url for group in groups for url in group}
    with ThreadPoolExecutor(len(by_host)) as pool:
        faults = dict(zip(by_host, pool.map(_fault, by_host.values()), strict=True))
    hosts = [[urlsplit(url).netloc for url in group] for group in groups]
    lost = dict.fromkeys(host for each in hosts if all(map(faults.get, each)) for host in each)
    evidence = [f"{host}: {faults[host]}" for host in lost]
    return [diagnose("hosts-unreachable", evidence, route.other_ways())] if lost else []


def _fault(url: str) -> str | None:
    """Any answer counts, a refusal too. What is wrong with a certificate, the download says."""
    import httpx

    try:
        httpx.head(url, timeout=SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = str(error) or type(error).__name__
        return None if "CERTIFICATE_VERIFY_FAILED" in reason else reason
    return None
