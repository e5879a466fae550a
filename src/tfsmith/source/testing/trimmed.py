"""Builds a test with only what it includes, where its own target needs what the route lacks.

Upstream gives a whole list of tests the same dependencies, often all of TensorFlow with LLVM.
"""

import re
from pathlib import Path, PurePosixPath

from tfsmith import cache, disk, progress, templates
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

_INCLUDED = re.compile(r'^\s*#\s*include\s+"(tensorflow/[^"]+)(?<!\.pb\.h)"', re.MULTILINE)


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
            if not (deps := _libraries(bazel, file, facts.test_deps, flags)):
                raise error from None
        else:
            return (), label
    bazel.warn(diagnose("test-trimmed", label=label, file=file, route=route.name))
    folder, path = cache.root() / plan.entry / "tests", PurePosixPath(file)
    values = {"name": path.stem, "source": targets.label_of(bazel, file), "deps": deps}
    package = path.with_suffix("").as_posix()
    (folder / package).mkdir(parents=True, exist_ok=True)
    disk.write(folder / "WORKSPACE", "")
    disk.write(folder / package / "BUILD", templates.render(TEMPLATE, **values))
    flags += (f"--override_repository={REPOSITORY}={folder}",)
    return flags, f"@{REPOSITORY}//{package}:{path.stem}"


def _without_llvm() -> tuple[str, ...]:
    """Return the flags of `clib --for`. This tree is not cut, so a flag must hide oneDNN."""
    flags = (flag for cut in cuts.named("cloud", "session", "onednn") for flag in cut.flags)
    return (*flags, "--per_file_copt=tensorflow/@-UINTEL_MKL", "--nocheck_visibility")


def _libraries(
    bazel: BazelRunner, file: str, common: tuple[str, ...], flags: tuple[str, ...]
) -> list[str] | None:
    """Returns the libraries that have the file's headers, or None if one has no library."""

    def headers(labels: list[str]) -> set[str]:
        every = f"""filter("[.]h$", deps({" + ".join(map(quoted, labels))}))"""
        return set(map(queries.path_of, queries.labels(bazel, every, *flags, verb="cquery")))

    text = Path(stages.resolve_placeholders(bazel.plan.bazel.tree), file).read_text("latin-1")
    deps = list(common)
    known = headers(deps)
    for header in _INCLUDED.findall(text):
        if header in known:
            continue
        if not (label := targets.label_of(bazel, header)):
            return None
        holders = targets.listing([label], "hdrs", targets.packages(bazel, header)[0])
        if not (found := queries.labels(bazel, f"kind(cc_library, {holders})")):
            return None
        deps.append(targets.smallest(bazel, found))
        known |= headers(deps[-1:])
    return deps
