"""The files of a source tree, read as text and never executed."""

from __future__ import annotations

import re
from pathlib import Path

from tfsmith.problems import TfsmithError

_LARGEST_FILE = 8 << 20
_VERSION_BZL = "tensorflow/tf_version.bzl"
_VERSION_H = "tensorflow/core/public/version.h"
_NUMBER = "[0-9]{1,9}"


class Checkout:
    """A folder that should hold TensorFlow's source."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._texts: dict[str, str] = {}

    def text(self, name: str) -> str:
        """Return a file without its comment lines, or "" if there is no such file."""
        if name not in self._texts:
            text = self._read(self.folder / name)
            if not name.endswith(".h"):  # there, such a line is a directive
                text = re.sub(r"(?m)^[ \t]*#.*", "", text)
            self._texts[name] = text
        return self._texts[name]

    def first(self, *names: str) -> str | None:
        """Return the first of these files that has any content."""
        return next((name for name in names if self.text(name).strip()), None)

    def version(self) -> str | None:
        """Return the version that the tree states, with a release candidate's suffix."""
        stated = rf"""(?m)^TF_VERSION *= *["']({_NUMBER}\.{_NUMBER}\.{_NUMBER})"""
        if found := re.search(stated, self.text(_VERSION_BZL)):
            return found[1]
        header = self.text(_VERSION_H)
        macros = dict(re.findall(rf"#define[ \t]+TF_([A-Z]+)_VERSION[ \t]+({_NUMBER})\b", header))
        if not macros.keys() >= {"MAJOR", "MINOR", "PATCH"}:
            return None
        version = "{MAJOR}.{MINOR}.{PATCH}".format(**macros)
        if candidate := re.search(r'#define[ \t]+TF_VERSION_SUFFIX[ \t]+"(-rc[0-9])"', header):
            version += candidate[1]
        return version

    def declares(self, label: str) -> bool:
        """Say whether a BUILD file names this target, or the macro that makes it for each OS."""
        name = label.partition(":")[2]
        stem = re.sub(r"^(?:lib)?(.*)\.(?:so|dylib|dll)$", r"\1", name)
        names = re.findall(r"""\bname *= *["']([^"'\n]+)["']""", self.text(self.build_file(label)))
        return name in names or stem in names

    def build_file(self, label: str) -> str:
        """Return the file in which this label would be declared."""
        package = label.partition(":")[0].removeprefix("//")
        return self.first(f"{package}/BUILD.bazel") or f"{package}/BUILD"

    def not_a_tree(self) -> TfsmithError:
        """Return the error for a folder with no version file, pointing at a tree close by."""
        folder = self.folder.absolute()
        evidence = [f"no version in {_VERSION_BZL} or {_VERSION_H}"]
        if not folder.is_dir():
            evidence = ["there is no such folder"]
        for near in (folder / "tensorflow", *folder.parents):
            if (near / _VERSION_H).is_file() and near != folder:
                evidence.append(f"{near} is one")
                break
        return TfsmithError.of("not-a-tensorflow-tree", evidence=evidence, folder=str(self.folder))

    @staticmethod
    def _read(path: Path) -> str:
        try:
            if not path.is_file():
                return ""
            if path.stat().st_size <= _LARGEST_FILE:
                return path.read_text(encoding="utf-8-sig", errors="replace")
            reason = f"it is larger than {_LARGEST_FILE >> 20} MiB"
        except OSError as error:
            reason = error.strerror or str(error)
        raise TfsmithError.of("unreadable-tree-file", path=str(path), reason=reason)
