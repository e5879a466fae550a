"""The PEP 517 and PEP 660 backend: `build-backend = "tfsmith.wheels.backend"`.

Its settings, which pip, uv and build take as `-C KEY=VALUE`, are `tf`, `python` and `cuda-arch`.
Like the command line, it is an entry point, so it may print and exit.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tfsmith import progress
from tfsmith.ops import installations
from tfsmith.problems import Diagnosis, TfsmithError, printable
from tfsmith.wheels import distributions

__all__ = ["build_editable", "build_sdist", "build_wheel"]

Settings = Mapping[str, str | list[str]] | None
_KEYS = ("tf", "python", "cuda-arch")


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the project in the current folder. Returns the wheel's name."""
    with _reporting():
        return distributions.wheel(_request(config_settings), Path(wheel_directory)).wheel.name


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the project in place, with this machine's compiler. Returns the wheel's name."""
    with _reporting():
        return distributions.editable(_request(config_settings), Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Pack the project's sources. Returns the archive's name."""
    with _reporting():
        return distributions.sdist(Path.cwd(), Path(sdist_directory)).name


def _leave_isolation() -> None:
    """Unset the variables that isolate pip's build, as they hide any other Python's packages."""
    if "pip-build-env-" in os.environ.get("PYTHONPATH", ""):
        del os.environ["PYTHONPATH"]
        os.environ.pop("PYTHONNOUSERSITE", None)


def _request(settings: Settings) -> distributions.WheelRequest:
    _leave_isolation()
    given = {key: _values(setting) for key, setting in (settings or {}).items()}
    for key in given.keys() - _KEYS:
        progress.note(f"tfsmith ignores the setting `{key}`; it takes {', '.join(_KEYS)}")
    return distributions.WheelRequest(
        path=Path.cwd(),
        pythons=given.get("python", ()),
        releases=given.get("tf", ()),
        cuda_archs=installations.split(*given.get("cuda-arch", ())),
        # Under build isolation this sees no TensorFlow, unless the project requires one to build.
        ambient=Path(sys.executable),
    )


def _values(setting: str | list[str]) -> tuple[str, ...]:
    if isinstance(setting, str):
        return (setting,)
    return tuple(setting)


class _Log(progress.Reporter):
    def started(self, title: str) -> None:
        self.note(title)

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def warn(self, diagnosis: Diagnosis) -> None:
        self.note(diagnosis.render("warning"))


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        with progress.reporting(_Log()):
            yield
    except TfsmithError as error:
        raise SystemExit(str(error)) from None
