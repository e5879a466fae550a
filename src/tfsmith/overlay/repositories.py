"""Lays an op out as a Bazel repository.

Its files are copied, so the checkout builds anywhere: Serving's `tools/run_in_docker.sh` mounts
nothing else.
"""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tfsmith import templates
from tfsmith.ops import project as projects
from tfsmith.ops import sources
from tfsmith.ops.project import Project
from tfsmith.ops.support import OWN_INCLUDE
from tfsmith.overlay import prebuilt
from tfsmith.problems import Diagnosis, TfsmithError, diagnose

CLASSIC_DEPS = ("@org_tensorflow//tensorflow/core:framework",)
PORTABLE_DEPS = tuple(
    f"@org_tensorflow//tensorflow/c:{name}"
    for name in ("kernels", "ops", "tf_status", "tf_tensor", "tf_tstring")
)
_NOT_IN_A_LABEL = re.compile(r"[^\w.+=,~/-]", re.ASCII)


class Repository(msgspec.Struct, frozen=True, kw_only=True):
    """One op's repository. `copies` maps each of its files to the original."""

    name: str
    origin: Path
    is_prebuilt: bool
    build: str
    copies: dict[str, Path]
    warnings: tuple[Diagnosis, ...]


def read(paths: Sequence[Path], deps: Sequence[str], checkout: Path) -> list[Repository]:
    """Return a repository for each library, folder and project, and one for all loose sources.

    Raises TfsmithError for a path that is none of these.
    """
    projects.require_ops(paths)
    found, loose = [], []
    for path in dict.fromkeys(Path(os.path.abspath(given)) for given in paths):
        if path.is_dir() or path.suffix.lower() == ".toml":
            project = projects.read([path])
            found.append(_from_sources(project, project.root, deps))
        elif prebuilt.is_library(path):
            found.append(_from_library(path, deps, checkout))
        else:
            loose.append(path)
    if loose:
        project = projects.read(sorted(loose))
        found.append(_from_sources(project, project.sources[0], deps))
    return found


def _from_library(library: Path, deps: Sequence[str], checkout: Path) -> Repository:
    warnings = prebuilt.warnings(library, checkout)
    file = prebuilt.linked_name(library)
    return Repository(
        name=_identifier(library.name.split(".")[0].removeprefix("lib")),
        origin=library,
        is_prebuilt=True,
        build=_build(srcs=[_checked(file)], deps=dict.fromkeys((*CLASSIC_DEPS, *deps))),
        copies={file: library},
        warnings=tuple(warnings),
    )


def _from_sources(project: Project, origin: Path, deps: Sequence[str]) -> Repository:
    cuda = [source for source in project.sources if projects.is_cuda(source)]
    compiled = [source for source in project.sources if source not in cuda]
    if not compiled:
        raise TfsmithError.of("no-op-sources", where=f"{origin}, other than for CUDA")
    headers, uses_ours = _headers(compiled, project.includes)
    includes = [at for at in project.includes if any(at in file.parents for file in headers)]
    top = Path(os.path.commonpath([*includes, *(file.parent for file in (*compiled, *headers))]))

    def placed(path: Path) -> str:
        return _checked(Path("src", path.relative_to(top)).as_posix())

    # Nothing includes a source file, so it can take a name that Bazel accepts.
    srcs = {placed(file.with_name(_plain_name(file))): file for file in compiled}
    hdrs = {placed(file): file for file in headers}
    folders = list(map(placed, includes))
    flags = [*(f"-D{define}" for define in project.defines), *project.flags]
    if uses_ours:
        for file in sorted(OWN_INCLUDE.rglob("*.h")):
            hdrs[f"include/{file.relative_to(OWN_INCLUDE).as_posix()}"] = file
        folders.append("include")
        flags = ["-std=c++17", "-DTFSMITH_LINK_TENSORFLOW", *flags]
    link_flags = [*project.link_flags, *(f"-L{folder}" for folder in project.library_dirs)]
    for library in project.libraries:
        if os.path.isabs(library):
            srcs[_checked(f"lib/{Path(library).name}")] = Path(library)
        else:
            link_flags.append(f"-l{library}")
    own = (*(() if project.portable else CLASSIC_DEPS), *(PORTABLE_DEPS if uses_ours else ()))
    return Repository(
        name=_identifier(project.name),
        origin=origin,
        is_prebuilt=False,
        build=_build(
            srcs=srcs,
            hdrs=hdrs,
            copts=map(_option, flags),
            includes=folders,
            linkopts=map(_option, link_flags),
            deps=dict.fromkeys((*own, *deps)),
        ),
        copies=srcs | hdrs,
        warnings=(diagnose("overlay-cuda-left-out", map(str, cuda)),) if cuda else (),
    )


def _headers(compiled: Sequence[Path], includes: Sequence[Path]) -> tuple[list[Path], bool]:
    """Return the project's headers that its sources reach, and whether they reach ours."""
    # TensorFlow's headers must be the server's, even if the project has others at hand.
    foreign = ("tfsmith/", "tensorflow/core/", "tensorflow/c/")
    found = list(sources.included(compiled, includes, foreign))
    headers = {header for _, header in found if header}.difference(compiled)
    return sorted(headers), any(name.startswith("tfsmith/") for name, _ in found)


def _build(**lists: Iterable[str]) -> str:
    listed = {attribute: list(values) for attribute, values in lists.items()}
    return templates.render(Path(__file__).with_name("BUILD.jinja"), lists=listed)


def _option(flag: str) -> str:
    """Bazel expands `$(...)` in an option, then splits it as a shell would."""
    return shlex.quote(flag).replace("$", "$$")


def _plain_name(file: Path) -> str:
    stem = _NOT_IN_A_LABEL.sub(lambda match: f"_{ord(match[0]):x}_", file.stem)
    return stem + file.suffix.lower()


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_").lower() or "ops"


def _checked(path: str) -> str:
    if _NOT_IN_A_LABEL.search(path):
        raise TfsmithError.of("overlay-bad-file-name", path=path)
    return path
