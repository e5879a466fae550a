"""Builds a test with only what it includes, where its own target needs what the route lacks.

Upstream gives a whole list of tests the same dependencies, often all of TensorFlow with LLVM.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tfsmith import cache, disk, progress, templates
from tfsmith.cxx import sources
from tfsmith.problems import diagnose
from tfsmith.releases import selective
from tfsmith.source import cuts, routes
from tfsmith.source.routes.upstream import MissingDependency
from tfsmith.source.running import stages
from tfsmith.source.running.bazel_commands import BazelRunner
from tfsmith.source.testing import queries, targets
from tfsmith.source.testing.queries import quoted

REPOSITORY = "tfsmith_tests"
TEMPLATE = Path(__file__).with_name("trimmed.BUILD.jinja")


def buildable(bazel: BazelRunner, file: str, label: str) -> tuple[tuple[str, ...], str]:
    """Return further flags and the label that test a file, given its own target's label.

    Raises MissingDependency if even the headers that the file includes need what the route lacks.
    """
    plan = bazel.plan
    route = routes.of(plan.pinned)
    facts = selective.session_runtime(plan.release, plan.platform.system)
    if route.bazel_downloads or not facts:
        return (), label
    with progress.step(f"Check that {label} can be built"):
        try:
            queries.call(bazel, "build", "--nobuild", label)
        except MissingDependency as error:
            flags = _without_llvm()
            deps = _libraries(bazel, file, facts.test_deps, flags)
            if not deps:
                raise error from None
        else:
            return (), label
    bazel.warn(diagnose("test-trimmed", label=label, file=file, route=route.name))
    folder = cache.root() / plan.entry / "tests"
    own_label = _write_target(folder, file, targets.label_of(bazel, file), deps)
    return (*flags, f"--override_repository={REPOSITORY}={folder}"), own_label


def _write_target(folder: Path, file: str, source: str | None, deps: list[str]) -> str:
    """Write a test of one file into our own repository in `folder`, and return its label."""
    path = PurePosixPath(file)
    package = path.with_suffix("").as_posix()
    build = templates.render(TEMPLATE, name=path.stem, source=source, deps=deps)
    disk.write(folder / "WORKSPACE", "")
    disk.write(folder / package / "BUILD", build)
    return f"@{REPOSITORY}//{package}:{path.stem}"


def _without_llvm() -> tuple[str, ...]:
    """Return the flags of `clib --for`. This tree is not cut, so a flag must hide oneDNN."""
    flags = (flag for cut in cuts.named("cloud", "session", "onednn") for flag in cut.flags)
    return (*flags, "--per_file_copt=tensorflow/@-UINTEL_MKL", "--nocheck_visibility")


def _libraries(
    bazel: BazelRunner, file: str, common: tuple[str, ...], flags: tuple[str, ...]
) -> list[str] | None:
    """Return the libraries that have the file's headers, or None if one has no library."""
    deps = list(common)
    known = _headers_of(bazel, deps, flags)
    tree = Path(stages.resolve_placeholders(bazel.plan.bazel.tree))
    for header in _included(tree / file):
        if header in known:
            continue
        library = _library_with(bazel, header)
        if not library:
            return None
        deps.append(library)
        known |= _headers_of(bazel, [library], flags)
    return deps


def _included(file: Path) -> Iterator[str]:
    """Yield the headers of TensorFlow's tree that a file includes, except generated ones."""
    for mark, header in sources.INCLUDE.findall(sources.code(file)):
        is_tensorflows = mark == '"' and header.startswith("tensorflow/")
        if is_tensorflows and not header.endswith(".pb.h"):
            yield header


def _headers_of(bazel: BazelRunner, labels: list[str], flags: tuple[str, ...]) -> set[str]:
    """Return the headers of these libraries, and of all that they depend on."""
    libraries = " + ".join(map(quoted, labels))
    headers = queries.labels(bazel, f'filter("[.]h$", deps({libraries}))', *flags, verb="cquery")
    return set(map(queries.path_of, headers))


def _library_with(bazel: BazelRunner, header: str) -> str | None:
    label = targets.label_of(bazel, header)
    if not label:
        return None
    holders = targets.listing([label], "hdrs", targets.packages(bazel, header)[0])
    libraries = queries.labels(bazel, f"kind(cc_library, {holders})")
    if not libraries:
        return None
    return targets.smallest(bazel, libraries)
