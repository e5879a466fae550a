"""The custom ops that `build --ops` links into a library.

Each op is also built by itself for the stock runtime. That finds a mistake in seconds, and not at
the end of a Bazel build, and gives the library with which the result's answers are compared.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tfsmith import disk
from tfsmith.cxx import sources
from tfsmith.ops import lite, support
from tfsmith.ops import project as projects
from tfsmith.ops.build.builder import Built, Options, build
from tfsmith.ops.project import Project
from tfsmith.problems import TfsmithError
from tfsmith.source.request import BuildRequest

_XLA_HEADERS = ("tensorflow/compiler/", "xla/")


class OpSources(msgspec.Struct, frozen=True):
    """One op library, as Bazel compiles it.

    `files` pairs each of the user's files with its SHA-256. `sources`, `headers` and `includes`
    are relative to `root`, which holds them all.
    """

    project: Project
    portable: bool
    root: Path
    files: tuple[tuple[Path, str], ...]
    sources: tuple[str, ...]
    headers: tuple[str, ...]
    includes: tuple[str, ...]


def check(request: BuildRequest) -> None:
    """Raise TfsmithError if the ops cannot go into the request's target."""
    if "ops" not in request.kind.takes or request.whole:
        message = "--ops needs --target lite, or --target clib with --for MODEL"
        raise TfsmithError.of("bad-usage", message=message, command="tfsmith build")
    for project in _projects(request):
        if request.kind.engine == "lite":
            lite.build(project)
        for header, _ in sources.included(project.sources, project.includes, _XLA_HEADERS):
            if header.startswith(_XLA_HEADERS):
                raise TfsmithError.of("linked-op-needs-xla", name=project.name, header=header)


def read(request: BuildRequest) -> tuple[OpSources, ...]:
    """Return the sources of the request's ops. Nothing is compiled."""
    return tuple(map(_sources, _projects(request)))


def for_stock_runtime(request: BuildRequest, release: str) -> tuple[Built, ...]:
    """Return the ops as libraries for ai-edge-litert, or for that release's wheel.

    Raises TfsmithError if one does not build, or if two register the same op.
    """
    found = _projects(request)
    if not found:
        return ()
    if request.kind.engine == "lite":
        built = tuple(map(lite.build, found))
    else:
        from tfsmith.toolchain import tensorflows

        installation = tensorflows.installation(None, release)
        built = tuple(build(one, installation, Options(cuda=False)) for one in found)
    pairs = zip(found, built, strict=True)
    projects.require_distinct_ops({str(one.root / one.name): made.ops for one, made in pairs})
    return built


def _projects(request: BuildRequest) -> list[Project]:
    paths = list(map(Path, request.ops))
    projects.require_ops(paths)
    for path in paths:
        if path.suffix.lower() in (*support.SUFFIXES.values(), ".whl", ".a", ".dylib"):
            raise TfsmithError.of("linked-op-needs-source", path=path)
    return [_without_cuda(project) for path in paths for project in projects.read_all([path])]


def _without_cuda(project: Project) -> Project:
    for_cpu = tuple(file for file in project.sources if not projects.is_cuda(file))
    return msgspec.structs.replace(project, sources=for_cpu)


def _sources(project: Project) -> OpSources:
    included = sources.included(project.sources, project.includes, ("tfsmith/",))
    headers = sorted({file for _, file in included if file} - set(project.sources))
    files = (*project.sources, *headers)
    above_headers = {folder for header in headers for folder in header.parents}
    includes = [folder for folder in project.includes if folder in above_headers]
    root = Path(os.path.commonpath([*(file.parent for file in files), *includes]))

    def relative(paths: Iterable[Path]) -> tuple[str, ...]:
        return tuple(path.relative_to(root).as_posix() for path in paths)

    return OpSources(
        project=project,
        portable=project.portable,
        root=root,
        files=tuple((file, disk.digest(file)) for file in files),
        sources=relative(project.sources),
        headers=relative(headers),
        includes=relative(includes),
    )
