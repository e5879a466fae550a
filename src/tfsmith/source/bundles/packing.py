"""Writes files and folders into a bundle."""

import os
import re
import stat
import zipfile
from fnmatch import fnmatch
from pathlib import Path

from tfsmith import progress
from tfsmith.problems import TfsmithError

_PACKED = re.compile(r"\.(gz|tgz|xz|bz2|zst|zip|whl|conda|deb|jar)$|/content_addressable/")


def add_file(bundle: zipfile.ZipFile, file: Path, name: str) -> None:
    """Add a file, compressed unless it already is."""
    method = zipfile.ZIP_STORED if _PACKED.search(name) else zipfile.ZIP_DEFLATED
    bundle.write(file, name, method, compresslevel=1)
    progress.update(f"{len(bundle.filelist)} files")


def add_tree(bundle: zipfile.ZipFile, tree: Path, name: str, skip: tuple[str, ...] = ()) -> None:
    """Add a folder, less its top entries that match `skip`, and less the bundle itself.

    A link stays one only if it would still work elsewhere. Raises TfsmithError.
    """
    tree, own = tree.resolve(), Path(str(bundle.filename)).resolve()
    waiting = [each for each in tree.iterdir() if not any(fnmatch(each.name, s) for s in skip)]
    while waiting:
        path = waiting.pop()
        member = f"{name}/{path.relative_to(tree).as_posix()}"
        target = Path(os.path.realpath(path)) if path.is_symlink() else None
        if target and target.is_relative_to(tree):
            link = zipfile.ZipInfo(member)
            link.external_attr = (stat.S_IFLNK | 0o777) << 16
            bundle.writestr(link, os.path.relpath(target, path.parent))
        elif target and target.is_dir():
            raise TfsmithError.of("bundle-link-leaves-tree", link=path)
        elif path.is_dir():
            waiting += path.iterdir()
        elif path.is_file() and path != own:
            add_file(bundle, path, member)
