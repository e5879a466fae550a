"""Finds JDKs and Bazel binaries, from their files."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from tfsmith import process

PROBE_SECONDS = 10
_JDK_FOLDERS = (
    ("/usr/lib/jvm", "*"),
    ("/usr/lib64/jvm", "*"),
    ("/usr/java", "*"),
    ("/Library/Java/JavaVirtualMachines", "*/Contents/Home"),
    ("~/.sdkman/candidates/java", "*"),
    ("C:/Program Files", "*/jdk*"),
)
_BAZELISK_HOMES = ("~/.cache/bazelisk", "~/Library/Caches/bazelisk", "~/AppData/Local/bazelisk")
_BAZEL_NAME = re.compile(r"bazel(-real|-\d[\w.-]*)?(\.exe)?", re.IGNORECASE)


class Jdk(msgspec.Struct, frozen=True):
    """A Java development kit. Java 1.8 has `major` 8."""

    major: int
    home: Path


class Bazel(msgspec.Struct, frozen=True):
    """A real Bazel binary: never bazelisk, nor a wrapper script."""

    version: str
    path: Path


def jdks() -> tuple[Jdk, ...]:
    """Return each JDK once, JAVA_HOME's first. A runtime without javac does not count."""
    found = map(_jdk, _distinct(_jdk_homes()))
    return tuple(filter(None, found))


def bazels() -> tuple[Bazel, ...]:
    """Return the binaries on PATH, then those that bazelisk has already fetched.

    None is run: that could start a server, or make bazelisk download one.
    """
    found = []
    for path in _distinct(_bazel_paths()):
        if version := bazel_version(path):
            found.append(Bazel(version, path))
    return tuple(found)


def bazel_version(path: Path) -> str | None:
    """Return the version stamped in a Bazel binary, which is also a zip; None for other files."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as binary:
            if "build-label.txt" in binary.namelist():
                label = b"build.label=" + binary.read("build-label.txt")
            else:
                with binary.open("A-server.jar") as inner, zipfile.ZipFile(inner) as server:
                    label = server.read("build-data.properties")
    except (OSError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        return None
    if match := re.search(rb"build\.label=(\d+(?:\.\d+)+)", label):
        return match[1].decode()
    return None


def _distinct(paths: Iterable[Path]) -> list[Path]:
    """Return the real paths, each once, in their order."""
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _jdk_homes() -> Iterator[Path]:
    if named := os.environ.get("JAVA_HOME"):
        yield Path(named)
    # macOS's /usr/bin/javac is a stub that offers to install Java.
    javac = shutil.which("javac")
    if javac and os.path.realpath(javac) != "/usr/bin/javac":
        yield Path(javac).resolve().parent.parent
    for folder, pattern in _JDK_FOLDERS:
        yield from sorted(Path(os.path.expanduser(folder)).glob(pattern))


def _jdk(home: Path) -> Jdk | None:
    javac = shutil.which("javac", path=home / "bin")
    if not javac:
        return None
    if (home / "release").is_file():
        text = (home / "release").read_text(errors="replace")
    else:  # some distributions' JDK 8
        text = process.probe([javac, "-version"], timeout=PROBE_SECONDS) or ""
    if match := re.search(r'^(?:JAVA_VERSION="|javac )(?:1\.)?(\d+)', text, re.M):
        return Jdk(int(match[1]), home)
    return None


def _bazel_paths() -> Iterator[Path]:
    for folder in os.get_exec_path():
        for path in sorted(Path(folder).glob("bazel*")):
            if _BAZEL_NAME.fullmatch(path.name) and os.access(path, os.X_OK):
                yield path
                # Installers put a wrapper on PATH, and the binary beside its target.
                yield path.resolve().with_name("bazel-real")
    for home in filter(None, (os.environ.get("BAZELISK_HOME"), *_BAZELISK_HOMES)):
        yield from sorted(Path(os.path.expanduser(home)).glob("downloads/*/*/bin/bazel*"))
