"""Finds the Bazel target that tests a source file."""

import re
from pathlib import Path, PurePosixPath

from tfsmith import progress
from tfsmith.problems import TfsmithError
from tfsmith.source.running import stages
from tfsmith.source.running.bazel_commands import BazelRunner
from tfsmith.source.testing import queries
from tfsmith.source.testing.queries import quoted


def packages(bazel: BazelRunner, file: str) -> list[str]:
    """Return the packages above a file, its own first."""
    tree = Path(stages.resolve_placeholders(bazel.plan.bazel.tree))
    folders = PurePosixPath(file).parents[:-1]
    return [folder.as_posix() for folder in folders if _is_package(tree / folder)]


def label_of(bazel: BazelRunner, file: str) -> str | None:
    """Return a file's own label, or None if it lies in no package."""
    above = packages(bazel, file)
    if not above:
        return None
    package = above[0]
    return f"//{package}:{file.removeprefix(f'{package}/')}"


def listing(labels: list[str], attribute: str, package: str) -> str:
    """Return the query for a package's targets that have one of the labels in an attribute."""
    alternatives = "|".join(map(re.escape, labels))
    # Bazel matches a list as the text [a, b], so a whole label ends at a comma or a bracket.
    pattern = quoted(f"({alternatives})[],]")
    targets = quoted(f"//{package}:all")
    return f"attr({attribute}, {pattern}, {targets})"


def smallest(bazel: BazelRunner, labels: list[str]) -> str:
    """Return the target with the fewest sources, and then the fewest direct dependencies."""

    def size(label: str) -> tuple[int, int, str]:
        own = f"labels(srcs, {quoted(label)})"
        sources = queries.labels(bazel, f"{own} + labels(srcs, kind(filegroup, {own}))")
        dependencies = queries.labels(bazel, f"labels(deps, {quoted(label)})")
        return len(sources), len(dependencies), label

    if len(labels) == 1:
        return labels[0]  # which saves two queries
    return min(labels, key=size)


def test_of(bazel: BazelRunner, file: str) -> str:
    """Return the smallest test that is built from a file. Raises TfsmithError if none is.

    Only Bazel knows the names that macros make. Each query loads one package and no more.
    """
    with progress.step(f"Ask Bazel which test is built from {file}"):
        sources = []
        if label := label_of(bazel, file):
            sources.append(label)
        # A test can lie in a package above, and take the file through a filegroup.
        for package in packages(bazel, file):
            users = listing(sources, "srcs", package)
            if tests := queries.labels(bazel, f"kind(_test, {users})"):
                return smallest(bazel, tests)
            sources += queries.labels(bazel, f"kind(filegroup, {users})")
    raise TfsmithError.of("test-not-found", file=file)


def _is_package(folder: Path) -> bool:
    return (folder / "BUILD").is_file() or (folder / "BUILD.bazel").is_file()
