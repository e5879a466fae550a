"""Lays out an op as a Bazel repository.

The op's files are copied into the checkout, so that it builds anywhere. Serving's
`tools/run_in_docker.sh`, for example, mounts no other folder.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith import settings, templates
from tfsmith.cxx import sources
from tfsmith.ops import project as projects
from tfsmith.ops.package import wheel_files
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
    """Return a repository for each library and project, and one for all the loose source files.

    A folder counts as a project if it has sources, and otherwise as the libraries in it. Raises
    TfsmithError for a path that is none of these.
    """
    projects.require_ops(paths)
    found: dict[Path, Repository] = {}
    loose = []
    for path in dict.fromkeys(Path(os.path.abspath(given)) for given in paths):
        if wheel_files.is_wheel(path):
            raise TfsmithError.of("overlay-wheel", wheel=path)
        if libraries := _libraries(path):
            found |= {one: _from_library(one, deps, checkout) for one in libraries}
        elif path.is_dir() or path.suffix.lower() == ".toml":
            parts = projects.read_all([path])
            found[parts[0].root] = _from_sources(parts, parts[0].root, deps)
        else:
            loose.append(path)
    if loose:
        project = projects.read(sorted(loose))
        found[project.sources[0]] = _from_sources([project], project.sources[0], deps)
    return list(found.values())


def _libraries(path: Path) -> list[Path]:
    """Return the built libraries that a path means. A project or a source file means none."""
    if path.is_dir():
        is_project = settings.find(path) or projects.has_sources(path)
        if is_project:
            return []
        return prebuilt.in_folder(path)
    if prebuilt.is_library(path):
        return [path]
    return []


def _from_library(library: Path, deps: Sequence[str], checkout: Path) -> Repository:
    warnings = prebuilt.warnings(library, checkout)
    file = prebuilt.linked_name(library)
    return Repository(
        name=_identifier(library.name.split(".")[0].removeprefix("lib")),
        origin=library,
        is_prebuilt=True,
        build=_build({"ops": {"srcs": [_checked(file)], "deps": [*CLASSIC_DEPS, *deps]}}),
        copies={file: library},
        warnings=tuple(warnings),
    )


def _from_sources(parts: Sequence[Project], origin: Path, deps: Sequence[str]) -> Repository:
    """Return one repository for a project, with a rule for each of its libraries."""
    warnings = _cuda_warnings(parts, origin)
    inputs = [_inputs(part) for part in parts]
    top = Path(os.path.commonpath([folder for one in inputs for folder in one.folders()]))
    inputs, conflicts = _compile_each_once(parts, inputs)
    copies: dict[str, Path] = {}
    rules: dict[str, Mapping[str, Iterable[str]]] = {}
    if len(parts) == 1:
        name = parts[0].name
        rules["ops"] = _rule(parts[0], inputs[0], top, deps, copies)
    else:
        name = origin.name
        for number, (part, one) in enumerate(zip(parts, inputs, strict=True), start=1):
            rules[f"lib{number}_{_identifier(part.name)}"] = _rule(part, one, top, deps, copies)
        rules["ops"] = {"deps": [f":{rule}" for rule in rules]}
    return Repository(
        name=_identifier(name),
        origin=origin,
        is_prebuilt=False,
        build=_build(rules),
        copies=copies,
        warnings=(*warnings, *conflicts),
    )


def _cuda_warnings(parts: Sequence[Project], origin: Path) -> list[Diagnosis]:
    """Return a warning if CUDA sources are left out. Raises TfsmithError if there are no others."""
    every = dict.fromkeys(source for part in parts for source in part.sources)
    cuda = [source for source in every if projects.is_cuda(source)]
    if len(cuda) == len(every):
        raise TfsmithError.of("no-op-sources", where=f"{origin}, other than for CUDA")
    if cuda:
        return [diagnose("overlay-cuda-left-out", map(str, cuda))]
    return []


class _Inputs(msgspec.Struct, frozen=True):
    compiled: list[Path]
    headers: list[Path]
    includes: list[Path]
    uses_our_headers: bool

    def folders(self) -> list[Path]:
        return [*self.includes, *(file.parent for file in (*self.compiled, *self.headers))]


def _inputs(project: Project) -> _Inputs:
    compiled = [source for source in project.sources if not projects.is_cuda(source)]
    headers, uses_ours = _headers(compiled, project.includes)
    above_headers = {parent for header in headers for parent in header.parents}
    includes = [folder for folder in project.includes if folder in above_headers]
    return _Inputs(compiled, headers, includes, uses_ours)


def _compile_each_once(
    parts: Sequence[Project], inputs: Sequence[_Inputs]
) -> tuple[list[_Inputs], list[Diagnosis]]:
    """Leave each source to the first library that has it, as they all go into one binary.

    Returns the inputs of each library, and a warning where another has other flags for a source.
    """
    owners: dict[Path, Project] = {}
    narrowed = []
    warnings = []
    for part, one in zip(parts, inputs, strict=True):
        own = []
        for source in one.compiled:
            owner = owners.setdefault(source, part)
            if owner is part:
                own.append(source)
            elif owner.defines != part.defines or owner.flags != part.flags:
                facts = {"file": source, "first": owner.name, "second": part.name}
                warnings.append(diagnose("overlay-shared-source", (), None, **facts))
        narrowed.append(msgspec.structs.replace(one, compiled=own))
    return narrowed, warnings


def _rule(
    project: Project, inputs: _Inputs, top: Path, deps: Sequence[str], copies: dict[str, Path]
) -> dict[str, Iterable[str]]:
    """Return the attributes of a library's rule, and add the files that it needs to `copies`."""

    def placed(path: Path) -> str:
        return _checked(Path("src", path.relative_to(top)).as_posix())

    # Nothing includes a source file, so it can be renamed to something that Bazel accepts.
    srcs = {placed(file.with_name(_plain_name(file))): file for file in inputs.compiled}
    hdrs = {placed(file): file for file in inputs.headers}
    folders = list(map(placed, inputs.includes))
    flags = [*(f"-D{define}" for define in project.defines), *project.flags]
    own: list[str] = []
    if not project.portable:
        own += CLASSIC_DEPS
    if inputs.uses_our_headers:
        for file in sorted(OWN_INCLUDE.rglob("*.h")):
            hdrs[f"include/{file.relative_to(OWN_INCLUDE).as_posix()}"] = file
        folders.append("include")
        flags = ["-std=c++17", "-DTFSMITH_LINK_TENSORFLOW", *flags]
        own += PORTABLE_DEPS
    link_flags = [*project.link_flags, *(f"-L{folder}" for folder in project.library_dirs)]
    for library in project.libraries:
        if os.path.isabs(library):
            srcs[_checked(f"lib/{Path(library).name}")] = Path(library)
        else:
            link_flags.append(f"-l{library}")
    copies |= srcs | hdrs
    return {
        "srcs": srcs,
        "hdrs": hdrs,
        "copts": map(_option, flags),
        "includes": folders,
        "linkopts": map(_option, link_flags),
        "deps": [*own, *deps],
    }


def _headers(compiled: Sequence[Path], includes: Sequence[Path]) -> tuple[list[Path], bool]:
    """Return the project's headers that its sources include, and whether they use tfsmith's."""
    # TensorFlow's headers must be the server's, even if the project has a copy of its own.
    foreign = ("tfsmith/", "tensorflow/core/", "tensorflow/c/")
    found = list(sources.included(compiled, includes, foreign))
    headers = {header for _, header in found if header}.difference(compiled)
    return sorted(headers), any(name.startswith("tfsmith/") for name, _ in found)


def _build(rules: Mapping[str, Mapping[str, Iterable[str]]]) -> str:
    lists = {}
    for name, rule in rules.items():
        attributes = {attribute: list(values) for attribute, values in rule.items()}
        attributes["deps"] = list(dict.fromkeys(attributes["deps"]))
        lists[name] = attributes
    return templates.render(Path(__file__).with_name("BUILD.jinja"), rules=lists)


def _option(flag: str) -> str:
    """Quote a flag for Bazel, which expands `$(...)` in it, then splits it as a shell would."""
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
