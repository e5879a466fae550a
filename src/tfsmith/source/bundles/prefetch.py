"""Gathers into a bundle what a build would download: source, tools and dependencies."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from tfsmith import cache, progress
from tfsmith.credentials import public
from tfsmith.host.pythons import Python
from tfsmith.problems import TfsmithError
from tfsmith.source import delivery, manifest, prepare, steps
from tfsmith.source.bundles import index, offline
from tfsmith.source.bundles.packing import add_file, add_tree
from tfsmith.source.plan import Plan
from tfsmith.source.planning.workspace import GENERATED
from tfsmith.source.request import Request, Site
from tfsmith.source.running import calls, stages
from tfsmith.toolchain import bazel, conda, downloads, pythons, tensorflows

S = TypeVar("S", bound=steps.Step)
# The wheel that the build makes takes the place of PyPI's.
_OWN_WHEELS = ("tensorflow-", "tensorflow_cpu-", "tensorflow_intel-")


def plan(request: Request, file: Path) -> Plan:
    """Return the plan whose needs go into `file`. Raises TfsmithError if that cannot be written."""
    delivery.check(file.parent)
    if file.exists():
        try:
            index.read(file)
        except TfsmithError:
            raise TfsmithError.of("bundle-in-the-way", file=file) from None
    site = Site(distdirs=request.site.distdirs, prefetching=True)
    return prepare.plan_from_tree(replace(request, site=site))


def gather(made: Plan, asked: Request, file: Path) -> None:
    """Write the bundle, whole or not at all. It compiles nothing. Raises TfsmithError."""
    with cache.replacing(file) as draft:
        with (
            _analysed(made, "Fetch what Bazel needs") as used,
            zipfile.ZipFile(draft, "w", strict_timestamps=False) as bundle,
        ):
            _add_downloads(made, bundle)
            environments = _add_conda(made, bundle)
            requirements = _add_wheels(made, bundle)
            with progress.step("Pack the source and Bazel's downloads"):
                _add_source(made, bundle)
                repositories = _add_repositories(made, bundle)
                for entry in used:
                    add_tree(
                        bundle, entry, f"{index.BAZEL}/content_addressable/sha256/{entry.name}"
                    )
            # The processor and the GPUs that count are those of the machine that builds.
            request = manifest.pinned(made)
            request = replace(request, cpu_flags=asked.cpu_flags, cuda_arch=asked.cuda_arch)
            contents = index.Index(
                version=index.VERSION,
                release=made.release.version,
                system=made.platform.system,
                machine=made.platform.machine,
                glibc=made.platform.glibc,
                request=request,
                asked=(public(asked.source), asked.ref),
                conda=environments,
                requirements=requirements,
                repositories=repositories,
            )
            bundle.writestr(index.NAME, msgspec.json.format(msgspec.json.encode(contents)))
        if asked.origin == "upstream":  # by the other route, Bazel has just worked with no download
            _try(draft)


@contextmanager
def _analysed(made: Plan, title: str) -> Iterator[list[Path]]:
    """Yield the entries of Bazel's cache that an analysis from nothing has used."""
    output_base = Path(stages.here(made.bazel.output_base))
    with stages.prepared(made) as folder:
        bazel.stop_server(output_base)
        cache.remove_tree(output_base)
        # Bazel dates an entry anew when it uses it. This file has the same clock.
        (folder / "began").touch()
        try:
            with progress.step(title):
                analyse = made.bazel.command("build", "--nobuild", *made.targets)
                calls.Caller(made).run(analyse, f'"{title}"')
        finally:
            bazel.stop_server(output_base)
        began = _changed(folder / "began")
        held = Path(stages.here(str(made.bazel.downloads))).glob("content_addressable/*/*/file")
        yield [file.parent for file in held if _changed(file) >= began]
        cache.remove_tree(folder)


def _changed(file: Path) -> float:
    """A copy from a distdir keeps its date, but not the time at which its status changed."""
    status = file.stat()
    return max(status.st_mtime, status.st_ctime)


def _try(file: Path) -> None:
    """A bundle counts once Bazel, forbidden to download, has found all that it needs in it."""
    with offline.on_trial(file) as made, _analysed(made, "Check the bundle, with downloads off"):
        pass


def _of_kind(made: Plan, kind: type[S]) -> list[S]:
    found = (step for stage in made.stages for step in stage.steps if isinstance(step, kind))
    return [stages.here(step) for step in dict.fromkeys(found)]


def _add_downloads(made: Plan, bundle: zipfile.ZipFile) -> None:
    with progress.step("Pack the downloads"):
        for step in _of_kind(made, steps.Download):
            file = downloads.fetch(step.urls, step.sha256, step.sha256_url)
            name = f"{index.DOWNLOADS}/{file.name}"
            if name in bundle.NameToInfo:
                name = f"{index.DOWNLOADS}/{cache.digest(file)[:8]}-{file.name}"
            add_file(bundle, file, name)
            if not step.sha256:
                bundle.writestr(f"{name}.sha256", cache.digest(file))


def _add_conda(made: Plan, bundle: zipfile.ZipFile) -> tuple[index.Environment, ...]:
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


def _add_wheels(made: Plan, bundle: zipfile.ZipFile) -> tuple[tuple[str, ...], ...]:
    environments = _of_kind(made, steps.Environment)
    with progress.step("Pack the Python packages"), tempfile.TemporaryDirectory() as folder:
        for step in environments:
            wanted = list(step.requirements)
            if step.wheels:  # it is not built yet, but needs what the nearest one on PyPI needs
                wanted.append(tensorflows.requirements(made.release)[0].replace("==", "<="))
            pythons.gather(
                Python(Path(step.python), step.version), wanted, step.no_deps, Path(folder)
            )
        for wheel in sorted(Path(folder).iterdir()):
            if not wheel.name.startswith(_OWN_WHEELS):
                add_file(bundle, wheel, f"{index.WHEELS}/{wheel.name}")
    return tuple(map(offline.requirements, environments))


def _add_source(made: Plan, bundle: zipfile.ZipFile) -> None:
    first = made.provisions[0]
    if not (first.entry or "").startswith("source/") or not isinstance(
        first.steps[0], steps.Download
    ):
        add_tree(bundle, Path(stages.here(made.source_tree)), index.SOURCE, (".git", *GENERATED))


def _add_repositories(made: Plan, bundle: zipfile.ZipFile) -> tuple[str, ...]:
    """From 2.14 Bazel runs pip, which leaves each wheel at the top of its repository."""
    external = Path(stages.here(made.bazel.output_base), "external")
    folders = sorted({wheel.parent for wheel in external.glob("*/*.whl")})
    names = tuple(folder.name for folder in folders if not folder.is_symlink())
    for name in names:
        add_tree(bundle, external / name, f"{index.REPOSITORIES}/{name}")
    return names
