"""Puts a verified result in the user's folder, replacing only what tfsmith itself wrote there."""

import shutil
from pathlib import Path

from tfsmith import disk
from tfsmith.problems import TfsmithError
from tfsmith.source import manifest
from tfsmith.source.manifest import Manifest
from tfsmith.source.plan import Plan

LISTED = 5


def check(folder: Path) -> None:
    """Fail now, and not after the compile, if `folder` cannot take a result."""
    import tempfile

    existing = next(each for each in (folder, *folder.parents) if each.exists())
    tempfile.TemporaryFile(dir=existing).close()


def deliver(plan: Plan, product: Path, folder: Path) -> Manifest:
    """Copy the product into `folder`, each file whole, and then write the manifest."""
    files = sorted(file for file in product.rglob("*") if file.is_file())
    if not files:
        raise TfsmithError.of("nothing-built", target=plan.pinned.target)
    outputs = {file.relative_to(product).as_posix(): disk.digest(file) for file in files}
    earlier = _earlier(folder)
    present = {
        name: disk.digest(folder / name) if (folder / name).is_file() else ""
        for name in {*outputs, *earlier}
        if (folder / name).exists()
    }
    ours = {
        name for name, found in present.items() if found in (earlier.get(name), outputs.get(name))
    }
    if foreign := sorted(outputs.keys() & present.keys() - ours):
        raise TfsmithError.of("output-in-the-way", foreign[:LISTED], folder=folder)
    for name in ours - outputs.keys():
        (folder / name).unlink()
    for name, sha256 in outputs.items():
        if present.get(name) != sha256:
            with disk.replacing(folder / name) as draft:
                shutil.copy(product / name, draft, follow_symlinks=False)
    record = manifest.describe(plan, outputs)
    manifest.write(record, folder / manifest.NAME)
    return record


def _earlier(folder: Path) -> dict[str, str]:
    """The files of the last build here. A manifest is a user's file, so its names are checked."""
    if not (folder / manifest.NAME).exists():
        return {}
    outputs = manifest.read(folder).outputs
    return {k: v for k, v in outputs.items() if not Path(k).anchor and ".." not in Path(k).parts}
