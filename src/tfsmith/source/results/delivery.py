"""Puts a result in the user's folder, replacing only what tfsmith itself wrote there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfsmith import disk
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.source.plan import Plan
from tfsmith.source.results import manifest
from tfsmith.source.results.manifest import Manifest
from tfsmith.source.running import actions, stages
from tfsmith.source.steps import Collect

LISTED = 5
UNVERIFIED = "unverified"


def check(folder: Path) -> None:
    """Fail now, and not after the compile, if `folder` cannot take a result."""
    import tempfile

    existing = next(each for each in (folder, *folder.parents) if each.exists())
    tempfile.TemporaryFile(dir=existing).close()


@contextmanager
def keeping_unverified(plan: Plan, folder: Path, *, packaged: bool) -> Iterator[None]:
    """If the block fails, deliver what was compiled, beside any good result of an earlier build.

    Unless it has been `packaged`, that is the files which Bazel named.
    """
    try:
        yield
    except TfsmithError as error:
        product = stages.path_of(plan.product)
        kept = folder / UNVERIFIED
        try:
            if not packaged:
                disk.remove_tree(product)
                collect = Collect(plan.bazel.log, plan.bazel.tree, plan.product)
                actions.perform(stages.resolve_placeholders(collect), Path(os.devnull))
            deliver(plan, product, kept, unverified=error.diagnoses[0].summary)
        except (TfsmithError, OSError):  # they are still in the cache, and the cause matters more
            raise error from None
        note = diagnose("result-unverified", folder=kept)
        raise TfsmithError(*error.diagnoses, note, log=error.log) from None


def deliver(plan: Plan, product: Path, folder: Path, unverified: str | None = None) -> Manifest:
    """Copy the product into `folder`, each file whole, and then write the manifest.

    `unverified` is why the product failed its check, if it did.
    """
    files = sorted(file for file in product.rglob("*") if file.is_file())
    if not files:
        raise TfsmithError.of("nothing-built", target=plan.pinned.target)
    outputs = {file.relative_to(product).as_posix(): disk.digest(file) for file in files}
    present = _make_room(folder, outputs)
    for name, sha256 in outputs.items():
        if present.get(name) != sha256:
            with disk.replacing(folder / name) as draft:
                shutil.copy(product / name, draft, follow_symlinks=False)
    record = manifest.describe(plan, outputs, unverified)
    manifest.write(record, folder / manifest.NAME)
    return record


def _make_room(folder: Path, outputs: dict[str, str]) -> dict[str, str]:
    """Remove the last build's files that this one lacks. Returns the hashes of what was there.

    Raises TfsmithError, and removes nothing, if an output would replace a file of the user's.
    """
    earlier = _earlier_outputs(folder)
    present = _hashes(folder, {*outputs, *earlier})
    ours = set()
    for name, sha256 in present.items():
        if sha256 in (earlier.get(name), outputs.get(name)):
            ours.add(name)
    users = present.keys() - ours
    if in_the_way := sorted(users & outputs.keys()):
        raise TfsmithError.of("output-in-the-way", in_the_way[:LISTED], folder=folder)
    for name in ours - outputs.keys():
        (folder / name).unlink()
    return present


def _hashes(folder: Path, names: set[str]) -> dict[str, str]:
    """Return the SHA-256 of each of these that exists, or an empty one if it is not a file."""
    hashes = {}
    for name in names:
        path = folder / name
        if path.is_file():
            hashes[name] = disk.digest(path)
        elif path.exists():
            hashes[name] = ""
    return hashes


def _earlier_outputs(folder: Path) -> dict[str, str]:
    """Return the files of the last build here, each with its SHA-256."""
    if not (folder / manifest.NAME).exists():
        return {}
    outputs = manifest.read(folder).outputs
    # A manifest is a user's file, so a name in it could lead anywhere.
    return {name: sha256 for name, sha256 in outputs.items() if _stays_inside(Path(name))}


def _stays_inside(path: Path) -> bool:
    return not path.anchor and ".." not in path.parts
