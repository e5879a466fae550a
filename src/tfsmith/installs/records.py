"""Lists the distributions on a search path by their folders' names, without opening any."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

_RECORD = re.compile(r"(.+?)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info")


class Package(msgspec.Struct, frozen=True):
    """An installed distribution. `record` is its .dist-info folder."""

    version: str
    record: Path


def packages_in(folders: Iterable[Path]) -> dict[str, Package]:
    """Return the packages of a search path by canonical name. The first of a name wins."""
    found: dict[str, Package] = {}
    for folder in filter(os.path.isdir, folders):
        if not os.access(folder, os.R_OK):
            continue
        names = sorted(os.listdir(folder))
        for match in filter(None, map(_RECORD.fullmatch, names)):
            found.setdefault(canonicalize_name(match[1]), Package(match[2], folder / match[0]))
    return found
