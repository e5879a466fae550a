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
        product, kept = Path(stages.resolve_placeholders(plan.product)), folder / UNVERIFIED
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
    record = manifest.describe(plan, outputs, unverified)
    manifest.write(record, folder / manifest.NAME)
    return record


def _earlier(folder: Path) -> dict[str, str]:
    """The files of the last build here. A manifest is a user's file, so its names are checked."""
    if not (folder / manifest.NAME).exists():
        return {}
    outputs = manifest.read(folder).outputs
    return {k: v for k, v in outputs.items() if not Path(k).anchor and ".." not in Path(k).parts}
