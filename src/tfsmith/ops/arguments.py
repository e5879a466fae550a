"""Turns the keywords of `load` and `build_op` into a project's settings."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith.ops import project as projects
from tfsmith.ops.project import Project
from tfsmith.problems import TfsmithError

PathLike = str | os.PathLike[str]
Several = PathLike | Iterable[PathLike]
Texts = str | Iterable[str]


def texts(values: Several) -> tuple[str, ...]:
    """Return one value or several as a tuple of strings."""
    if isinstance(values, str | os.PathLike):
        return (os.fspath(values),)
    return tuple(os.fspath(value) for value in values)


def paths(values: Several) -> list[Path]:
    """Return one path or several as absolute paths."""
    return [Path(os.path.abspath(os.path.expanduser(text))) for text in texts(values)]


def read_projects(
    sources: Several,
    *,
    includes: Several = (),
    defines: Texts = (),
    flags: Texts = (),
    cuda_flags: Texts = (),
    libraries: Several = (),
    library_dirs: Several = (),
) -> tuple[Project, ...]:
    """Return the libraries that `sources` describe, each with the other arguments added to it.

    Raises TfsmithError as `project.read_all` does, and for an empty value or an open quote.
    """
    added: dict[str, Sequence[object]] = {
        "includes": paths(includes),
        "defines": texts(defines),
        "flags": _words("flags", flags),
        "cuda_flags": _words("cuda_flags", cuda_flags),
        "libraries": [projects.library_at(Path(), one) for one in texts(libraries)],
        "library_dirs": paths(library_dirs),
    }
    # A bare -D or -l would take the compiler's next argument for its value.
    for name, option in (("defines", "-D"), ("libraries", "-l")):
        if "" in added[name]:
            raise TfsmithError.of("empty-op-option", option=f"{option} ({name})")
    return tuple(_extended(project, added) for project in projects.read_all(paths(sources)))


def _extended(project: Project, added: Mapping[str, Sequence[object]]) -> Project:
    fields = {name: (*getattr(project, name), *values) for name, values in added.items()}
    return msgspec.structs.replace(project, **fields)


def _words(name: str, flags: Texts) -> tuple[str, ...]:
    if not isinstance(flags, str):
        return tuple(flags)
    try:
        return tuple(shlex.split(flags))
    except ValueError as error:
        fix = f"correct the quotes in `{name}`, or pass a list"
        raise TfsmithError.of("bad-variable", fix=fix, variable=name, reason=error) from None
