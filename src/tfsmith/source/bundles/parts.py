"""Adds each kind of thing that a build needs to a bundle."""

import tempfile
import zipfile
from pathlib import Path

from tfsmith import disk, progress
from tfsmith.host.pythons import Python
from tfsmith.source import routes, steps
from tfsmith.source.bundles import index, offline
from tfsmith.source.bundles.packing import add_file, add_tree
from tfsmith.source.plan import Plan
from tfsmith.source.planning.workspace import GENERATED
from tfsmith.source.running import stages
from tfsmith.source.steps import S
from tfsmith.toolchain import conda, downloads, pythons, tensorflows

# The wheel that the build makes takes the place of PyPI's.
_OWN_WHEELS = ("tensorflow-", "tensorflow_cpu-", "tensorflow_intel-")


def add_downloads(made: Plan, bundle: zipfile.ZipFile) -> None:
    """Add tfsmith's own downloads. One that has no pin gets a file with its hash beside it."""
    with progress.step("Pack the downloads"):
        for bare in _of_kind(made, steps.Download):
            step = stages.with_logins(bare, routes.of_plan(made).logins())
            file = downloads.fetch(step.urls, step.sha256, step.sha256_url)
            name = f"{index.DOWNLOADS}/{file.name}"
            if name in bundle.NameToInfo:
                name = f"{index.DOWNLOADS}/{disk.digest(file)[:8]}-{file.name}"
            add_file(bundle, file, name)
            if not step.sha256:
                bundle.writestr(f"{name}.sha256", disk.digest(file))


def add_conda(made: Plan, bundle: zipfile.ZipFile) -> tuple[index.Environment, ...]:
    """Add the packages of each installed environment, and return which belong to which."""
    found = []
    with progress.step("Pack the tools from conda-forge"), tempfile.TemporaryDirectory() as folder:
        for step in _of_kind(made, steps.Install):
            packages = conda.packages(Path(step.prefix))
            names = tuple(downloads.file_name(package.url) for package in packages)
            found.append(index.Environment(step.specs, names))
            for package, name in zip(packages, names, strict=True):
                if f"{index.CONDA}/{name}" not in bundle.NameToInfo:
                    downloads.save([package.url], Path(folder, "package"), package.sha256)
                    add_file(bundle, Path(folder, "package"), f"{index.CONDA}/{name}")
    return tuple(found)


def add_wheels(made: Plan, bundle: zipfile.ZipFile) -> tuple[tuple[str, ...], ...]:
    """Add the wheels of each Python environment, and return what they satisfy."""
    environments = _of_kind(made, steps.Environment)
    with progress.step("Pack the Python packages"), tempfile.TemporaryDirectory() as folder:
        for step in environments:
            wanted = list(step.requirements)
            if step.wheels:  # it is not built yet, but needs what the nearest one on PyPI needs
                wanted.append(tensorflows.requirements(made.release)[0].replace("==", "<="))
            python = Python(Path(step.python), step.version)
            pythons.gather(python, wanted, step.no_deps, Path(folder))
        for wheel in sorted(Path(folder).iterdir()):
            if not wheel.name.startswith(_OWN_WHEELS):
                add_file(bundle, wheel, f"{index.WHEELS}/{wheel.name}")
    return tuple(map(offline.requirements, environments))


def add_source(made: Plan, bundle: zipfile.ZipFile) -> None:
    """Add a copy of the source, unless it is among the downloads."""
    getting = [each for each in made.provisions if str(each.entry).startswith("source/")]
    if not steps.of_kind(steps.Download, getting):
        add_tree(bundle, stages.path_of(made.source_tree), index.SOURCE, (".git", *GENERATED))


def add_repositories(made: Plan, bundle: zipfile.ZipFile) -> tuple[str, ...]:
    """Add the repositories that pip made, and return their names.

    From 2.14 Bazel runs pip, which leaves each wheel at the top of its repository.
    """
    external = stages.path_of(made.bazel.output_base) / "external"
    folders = sorted({wheel.parent for wheel in external.glob("*/*.whl")})
    names = tuple(folder.name for folder in folders if not folder.is_symlink())
    for name in names:
        add_tree(bundle, external / name, f"{index.REPOSITORIES}/{name}")
    return names


def add_bazel_downloads(entries: list[Path], bundle: zipfile.ZipFile) -> None:
    """Add these entries of Bazel's cache of downloads."""
    for entry in entries:
        add_tree(bundle, entry, f"{index.BAZEL}/content_addressable/sha256/{entry.name}")


def _of_kind(made: Plan, kind: type[S]) -> list[S]:
    """Return each of the plan's steps of one kind once, with its placeholders filled."""
    distinct = dict.fromkeys(steps.of_kind(kind, made.stages))
    return [stages.resolve_placeholders(step) for step in distinct]
