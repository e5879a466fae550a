"""Gathers into a bundle what a build would download: source, tools and dependencies."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tfsmith import disk, progress
from tfsmith.host import cpus
from tfsmith.problems import TfsmithError
from tfsmith.source import prepare, routes
from tfsmith.source.bundles import index, offline, parts
from tfsmith.source.plan import Plan
from tfsmith.source.request import BuildRequest, NetworkOptions
from tfsmith.source.results import delivery, manifest
from tfsmith.source.running import bazel_commands, stages
from tfsmith.toolchain import bazel


def plan(request: BuildRequest, file: Path) -> Plan:
    """Return the plan whose needs go into `file`. Raises TfsmithError if that cannot be written."""
    delivery.check(file.parent)
    if file.exists():
        try:
            index.read(file)
        except TfsmithError:
            raise TfsmithError.of("bundle-in-the-way", file=file) from None
    site = NetworkOptions(
        distdirs=request.site.distdirs,
        prefetching=True,
        logins=request.site.logins,
        secret_flags=request.site.secret_flags,
    )
    return prepare.plan_from_tree(replace(request, site=site))


def gather(made: Plan, asked: BuildRequest, file: Path) -> None:
    """Write the bundle, whole or not at all. It compiles nothing. Raises TfsmithError."""
    with disk.replacing(file) as draft:
        with (
            _analysed(made, "Fetch what Bazel needs") as used,
            zipfile.ZipFile(draft, "w", strict_timestamps=False) as bundle,
        ):
            contents = _pack(made, asked, used, bundle)
            bundle.writestr(index.NAME, msgspec.json.format(msgspec.json.encode(contents)))
        # On a route where Bazel downloads nothing, the analysis above was already that check.
        if routes.of(asked).bazel_downloads:
            _check_offline(draft)


def _pack(
    made: Plan, asked: BuildRequest, bazel_downloads: list[Path], bundle: zipfile.ZipFile
) -> index.Index:
    parts.add_downloads(made, bundle)
    environments = parts.add_conda(made, bundle)
    requirements = parts.add_wheels(made, bundle)
    with progress.step("Pack the source and Bazel's downloads"):
        parts.add_source(made, bundle)
        repositories = parts.add_repositories(made, bundle)
        parts.add_bazel_downloads(bazel_downloads, bundle)
    # The processor and the GPUs that count are those of the machine that builds.
    request = replace(
        manifest.pinned(made),
        cpu=asked.cpu or cpus.STOCK,
        cpu_flags=asked.cpu_flags,
        cuda_arch=asked.cuda_arch,
    )
    return index.Index(
        version=index.VERSION,
        release=made.release.version,
        system=made.platform.system,
        machine=made.platform.machine,
        glibc=made.platform.glibc,
        request=request,
        asked=(asked.source, asked.ref),
        conda=environments,
        requirements=requirements,
        repositories=repositories,
    )


@contextmanager
def _analysed(made: Plan, title: str) -> Iterator[list[Path]]:
    """Yield the entries of Bazel's cache that an analysis from nothing has used."""
    output_base = stages.path_of(made.bazel.output_base)
    with stages.prepared(made) as folder:
        bazel.stop_server(output_base)
        disk.remove_tree(output_base)
        # Bazel dates an entry anew when it uses it. This file has the same clock.
        (folder / "began").touch()
        try:
            with progress.step(title):
                analyse = made.bazel.command("build", "--nobuild", *made.targets)
                bazel_commands.BazelRunner(made).run(analyse, f'"{title}"')
        finally:
            bazel.stop_server(output_base)
        began = _last_touched(folder / "began")
        repository_cache = stages.path_of(str(made.bazel.downloads))
        held = repository_cache.glob("content_addressable/*/*/file")
        yield [file.parent for file in held if _last_touched(file) >= began]
        disk.remove_tree(folder)


def _last_touched(file: Path) -> float:
    """Return when a file was last written or copied. A copy from a distdir keeps its old date."""
    status = file.stat()
    return max(status.st_mtime, status.st_ctime)


def _check_offline(file: Path) -> None:
    """Check that Bazel, forbidden to download, finds all that it needs in the bundle."""
    with (
        offline.verification_plan(file) as made,
        _analysed(made, "Check the bundle, with downloads off"),
    ):
        pass
