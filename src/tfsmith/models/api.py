"""`check_model`: what `tfsmith model check` does, as a function."""

import os
from collections.abc import Iterable
from pathlib import Path

from tfsmith import installs, progress
from tfsmith.calls import public_call
from tfsmith.installs import Installation
from tfsmith.models.formats import locations, tflite
from tfsmith.models.report import ModelReport
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import tensorflows

PathLike = str | os.PathLike[str]


def check_model(
    model: PathLike,
    *,
    ops: PathLike | Iterable[PathLike] = (),
    tags: str | Iterable[str] | None = None,
    python: PathLike | None = None,
    tf: str | None = None,
    runtime: PathLike | None = None,
    reporter: progress.Reporter | None = None,
) -> ModelReport:
    """Return whether a model can run, and which libraries it needs. The model is never run.

    The keywords are the options of `tfsmith model check`. The model can run if the report's
    `diagnoses` are empty. Raises TfsmithError if the path holds no model, if there is no such
    runtime, or if sources in `ops` do not compile.
    """
    with public_call(reporter):
        given = _paths(ops)
        interpreter = os.fspath(python) if python else None
        library = _path(runtime) if runtime else None
        # Bad input is refused before a release is downloaded for nothing.
        file = locations.locate(_path(model))
        _require_one_runtime(tf, library)
        if given:
            from tfsmith.ops import project

            project.require_ops(given)
        if locations.is_lite(file):
            return _check_lite(file, given, interpreter, tf, library)
        from tfsmith.models.check import verdict

        locations.refuse_other_formats(file)
        wanted = _tags(tags)
        install = installation(interpreter, tf, library)
        return verdict.check([file], install, given, wanted, with_runs_on=True)


def installation(python: str | None, tf: str | None, runtime: Path | None) -> Installation:
    """Return the TensorFlow that `--python`, `--tf` and `--runtime` mean. Raises TfsmithError."""
    _require_one_runtime(tf, runtime)
    if runtime:
        return installs.read_library(runtime)
    return tensorflows.installation(python, tf)


def split_tags(text: str) -> list[str]:
    """Return the tags in a text such as `serve, gpu`. An empty text means a graph with no tags."""
    return [tag.strip() for tag in text.split(",") if tag.strip()]


def _require_one_runtime(tf: str | None, runtime: Path | None) -> None:
    # `python` is not refused, as it may come from TFSMITH_PYTHON.
    if runtime and tf:
        raise TfsmithError.of("two-runtimes-chosen")


def _check_lite(
    file: Path, ops: list[Path], python: str | None, tf: str | None, runtime: Path | None
) -> ModelReport:
    from tfsmith.models.lite import interpreters, verdict

    model = tflite.read(file)
    return verdict.check(file, model, interpreters.choose(python, tf, runtime), ops)


def _tags(given: str | Iterable[str] | None) -> list[str] | None:
    if given is None:
        return None
    if isinstance(given, str):
        return split_tags(given)
    return list(given)


def _paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [_path(given)]
    return [_path(one) for one in given]


def _path(given: PathLike) -> Path:
    return Path(os.path.expanduser(given))
