"""Writes files and folders into a bundle."""

import os
import re
import stat
import zipfile
from pathlib import Path

from tfsmith import progress
from tfsmith.problems import TfsmithError
from tfsmith.source.running import actions

_PACKED = re.compile(r"\.(gz|tgz|xz|bz2|zst|zip|whl|conda|deb|jar)$|/content_addressable/")


def add_file(bundle: zipfile.ZipFile, file: Path, name: str) -> None:
    """Add a file, compressed unless it already is."""
    method = zipfile.ZIP_DEFLATED
    if _PACKED.search(name):
        method = zipfile.ZIP_STORED
    bundle.write(file, name, method, compresslevel=1)
    progress.update(f"{len(bundle.filelist)} files")


def add_tree(bundle: zipfile.ZipFile, tree: Path, name: str, skip: tuple[str, ...] = ()) -> None:
    """Add a folder, less its top entries that match `skip`, and less the bundle itself.

    A link within the folder stays a link, and one to a file outside it becomes a copy. Raises
    TfsmithError for a link to a folder outside it.
    """
    tree = tree.resolve()
    bundle_file = Path(str(bundle.filename)).resolve()
    waiting = actions.entries(tree, skip)
    while waiting:
        path = waiting.pop()
        member = f"{name}/{path.relative_to(tree).as_posix()}"
        if path.is_symlink():
            target = Path(os.path.realpath(path))
            if target.is_relative_to(tree):
                _add_link(bundle, member, os.path.relpath(target, path.parent))
                continue
            if target.is_dir():
                raise TfsmithError.of("bundle-link-leaves-tree", link=path)
        if path.is_dir():
            waiting += path.iterdir()
        elif path.is_file() and path != bundle_file:
            add_file(bundle, path, member)


def _add_link(bundle: zipfile.ZipFile, name: str, target: str) -> None:
    link = zipfile.ZipInfo(name)
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    bundle.writestr(link, target)
