"""The parts of an SDK, wherever they come from."""

from pathlib import Path
from typing import Literal

import msgspec

from tfsmith.problems import Diagnosis
from tfsmith.releases import System

Api = Literal["c", "cc", "lite"]

LINK_NAMES: dict[Api, str] = {"c": "tensorflow", "cc": "tensorflow_cc", "lite": "tensorflowlite_c"}
"""What upstream calls each API's library, which is also its name for pkg-config."""

FRAMEWORK = "tensorflow_framework"
MARKER_FUNCTIONS: dict[Api, str] = {"c": "TF_SessionRun", "lite": "TfLiteInterpreterInvoke"}
"""A function that only the library of that API exports."""


class Library(msgspec.Struct, frozen=True):
    """A shared library. `name` is what the loader asks for, and `link` what follows `-l`.

    One with no `link` is only needed by another. A DLL that is linked has an `import_library`.
    """

    name: str
    file: Path
    link: str | None = None
    has_soname: bool = True
    import_library: bytes | None = None


class Target(msgspec.Struct, frozen=True):
    """One API: its library, and what a program that uses it must be compiled with."""

    api: Api
    library: Library
    defines: tuple[str, ...] = ()
    standard: int | None = None

    @property
    def module(self) -> str:
        """Its name for pkg-config."""
        return LINK_NAMES[self.api]


class Kit(msgspec.Struct, frozen=True, kw_only=True):
    """All that goes into an SDK. `home` is the folder or file that it was found in.

    `includes` are the entries of include/. `cuda` is the CUDA version that ops should be compiled
    with. `nvidia` is the folder of NVIDIA's wheels, which a CUDA build's libraries load.
    """

    release: str
    system: System
    origin: str
    home: Path
    includes: tuple[Path, ...]
    targets: tuple[Target, ...] = ()
    framework: Library | None = None
    dependencies: tuple[Library, ...] = ()
    licences: tuple[tuple[str, Path], ...] = ()
    cuda: str | None = None
    nvidia: Path | None = None
    warnings: tuple[Diagnosis, ...] = ()

    @property
    def libraries(self) -> tuple[Library, ...]:
        """Every library, once."""
        own = [*(target.library for target in self.targets), self.framework, *self.dependencies]
        return tuple(dict.fromkeys(filter(None, own)))
