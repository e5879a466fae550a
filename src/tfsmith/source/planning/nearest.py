"""Finds the release nearest to one that cannot do what was asked."""

from collections.abc import Callable

from tfsmith import releases
from tfsmith.problems import TfsmithError
from tfsmith.releases import Recipe, Release, version_key


def release_that(recipe: Recipe, can: Callable[[Recipe], object]) -> str | None:
    """Return the nearest minor release, on the same system, for which `can` holds."""
    for other in _others_by_distance(recipe.release):
        try:
            if can(releases.recipe(other, recipe.system)):
                return other.minor
        except TfsmithError:  # it has no recipe for this system
            continue
    return None


def _others_by_distance(release: Release) -> list[Release]:
    """Return the other minor releases, nearest first. Of two as near, the newer is first."""
    known = releases.all_releases()
    own_place = sum(version_key(other.minor) < version_key(release.minor) for other in known)
    places = sorted(range(len(known)), key=lambda place: (abs(place - own_place), -place))
    return [known[place] for place in places if known[place].minor != release.minor]
