"""The runtimes that `--python`, `--tf` and `--runtime` mean, each found only when it is needed."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tfsmith.problems import TfsmithError

if TYPE_CHECKING:
    from tfsmith.installs import Installation
    from tfsmith.models.lite.interpreters import LiteRuntime


class Runtimes:
    """Raises TfsmithError for options that clash. So does a property whose runtime is absent."""

    def __init__(self, python: str | None, tf: str | None, library: Path | None) -> None:
        # `python` is not refused, as it may come from TFSMITH_PYTHON.
        if library and tf:
            raise TfsmithError.of("two-runtimes-chosen")
        self.python = python
        self.tf = tf
        self.library = library

    @cached_property
    def tensorflow(self) -> "Installation":
        """A wheel, or a libtensorflow."""
        from tfsmith import installs
        from tfsmith.toolchain import tensorflows

        if self.library:
            return installs.read_library(self.library)
        return tensorflows.installation(self.python, self.tf)

    @cached_property
    def lite(self) -> "LiteRuntime":
        """A Lite that tfsmith's own interpreter can load. It is provisioned if there is none."""
        from tfsmith.installs import libraries
        from tfsmith.models.lite import interpreters

        if self.library and (library := libraries.locate(self.library)).lite:
            return interpreters.loadable_library(library)
        return interpreters.loadable_package(self.python)

    def name(self, *, is_lite: bool) -> str:
        """Return one of the two in words, with its release."""
        if is_lite:
            return f"{self.lite.name} {self.lite.version}"
        return f"TensorFlow {self.tensorflow.version}"
