"""The values that describe an installed TensorFlow."""

from pathlib import Path

import msgspec

from tfsmith.systems import System
from tfsmith.versions import version_key


class Distribution(msgspec.Struct, frozen=True):
    """A PyPI or conda distribution of TensorFlow, such as `tensorflow-cpu`.

    `version` is as its record has it, with any local part. `has_files` is false for one that only
    requires another, as `tensorflow` does on Windows.
    """

    name: str
    version: str
    site_packages: Path
    has_files: bool = True


class Installation(msgspec.Struct, frozen=True, kw_only=True):
    """One TensorFlow package.

    `version` is the release, such as 2.14.1. A wheel that is not upstream's can add a local part
    to that, as in `2.14.1+tfsmith.zen3.mkl`. What follows the `+` is in `local_version`.

    `compile_flags` and `link_flags` are those of `tf.sysconfig`. `includes` can hold more than
    they name, as conda keeps Abseil and protobuf in its prefix. `cxx11_abi` is the value of
    `_GLIBCXX_USE_CXX11_ABI`. `framework` and `cc` are libtensorflow_framework and
    libtensorflow_cc, where the package has them. `pywrap` is the Python extension that holds, or
    loads, the rest of the runtime. `python` is None for a wheel that is only unpacked.

    A `standalone` one is a libtensorflow with no package around it. `cc` is then that library.
    """

    version: str
    distribution: str
    package: Path
    site_packages: Path
    system: System
    includes: tuple[Path, ...]
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    cxx11_abi: bool
    cxx_standard: int
    framework: Path | None
    cc: Path | None
    pywrap: Path | None
    cuda: bool
    cuda_version: str | None = None
    cudnn_version: str | None = None
    cuda_capabilities: tuple[str, ...] = ()
    conda_prefix: Path | None = None
    python: Path | None = None
    standalone: bool = False
    local_version: str | None = None

    @property
    def distribution_version(self) -> str:
        """The version that pip knows it by, with any local part."""
        if self.local_version:
            return f"{self.version}+{self.local_version}"
        return self.version

    @property
    def release(self) -> tuple[int, ...]:
        """The major and minor numbers, to compare: `(2, 14)`."""
        return version_key(self.version)[:2]

    @property
    def minor(self) -> str:
        """The version without its patch number, such as 2.14."""
        return ".".join(map(str, self.release))
