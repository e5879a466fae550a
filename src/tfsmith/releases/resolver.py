"""Turn what a user types into a known release."""

from __future__ import annotations

import re
from bisect import bisect
from functools import cache

from tfsmith import versions
from tfsmith.problems import TfsmithError
from tfsmith.releases import table
from tfsmith.releases.facts import Release
from tfsmith.versions import version_key

_SPELLING = (
    r"[vr]?(?P<minor>[0-9]+\.[0-9]+)(?:\.(?P<patch>[0-9]+)(?:\.post[0-9]+)?|\.[x*])?"
    r"(?:[-.]?rc(?P<candidate>[0-9]))?"
)
_LONGEST_SPELLING = 64


def named(version: str, sha256: str | None = None) -> Release:
    """Return the release with this full version, known or not."""
    return Release(version, versions.minor(version), f"v{version}", sha256)


@cache
def _known() -> dict[str, Release]:
    pins = table.load("tensorflow")["releases"]
    return {version: named(version, sha256 or None) for version, sha256 in pins.items()}


@cache
def _newest_by_minor() -> dict[str, Release]:
    return {release.minor: release for release in _known().values()}


def all_releases() -> tuple[Release, ...]:
    """Return the newest patch of each minor release, ascending."""
    return tuple(_newest_by_minor().values())


def resolve(text: str) -> Release:
    """Return the release that 2.14, 2.14.1, v2.14.1, r2.14, 2.22.0rc1 or latest names.

    A bare minor gives its newest patch. Raises unknown-release, naming the nearest known.
    """
    spelling = text.strip().lower()[:_LONGEST_SPELLING]
    if spelling == "latest":
        return all_releases()[-1]
    found = re.fullmatch(_SPELLING, spelling)
    release = found and _look_up(found["minor"], found["patch"], found["candidate"])
    if not release:
        raise unknown(text)
    return release


def _look_up(minor: str, patch: str | None, candidate: str | None) -> Release | None:
    if minor not in _newest_by_minor():
        return None
    if candidate:
        if patch in (None, "0"):
            return named(f"{minor}.0-rc{candidate}")
        return None
    if patch:
        return _known().get(f"{minor}.{patch}")
    return _newest_by_minor()[minor]


def unknown(text: str) -> TfsmithError:
    """Return the error for a version that the table lacks."""
    shown = text.strip()[:_LONGEST_SPELLING]
    nearest = ", ".join(release.version for release in _nearest(version_key(shown)))
    return TfsmithError.of("unknown-release", version=shown, nearest=nearest)


def _nearest(key: tuple[int, ...]) -> list[Release]:
    """Return the neighbours of a version, from its own minor or major if that is known."""
    patches = [r for r in _known().values() if version_key(r.minor) == key[:2]]
    same_major = [r for r in all_releases() if version_key(r.minor)[:1] == key[:1]]
    choices = patches or same_major or list(all_releases())
    if len(key) < 2:
        return choices[-1:]
    place = bisect([version_key(release.version) for release in choices], key)
    return choices[max(place - 1, 0) : place + 1]
