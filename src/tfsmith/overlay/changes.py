"""Changes to the files of a checkout: how they are shown, and how they are made."""

import difflib
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from tfsmith import disk
from tfsmith.problems import TfsmithError


class Change(msgspec.Struct, frozen=True):
    """A file, relative to the checkout, and its content. None means that it does not exist.

    A copy has a `note` to show in place of its lines, as those are the user's own.
    """

    path: Path
    before: bytes | None
    after: bytes | None
    note: str | None = None

    def diff(self) -> str:
        """Return a unified diff, or one line for a copied file."""
        name = self.path.as_posix()
        if self.note:
            return f"# {self._verb()} {name}: {self.note}\n"
        old_name, old = _side_of_diff(f"a/{name}", self.before)
        new_name, new = _side_of_diff(f"b/{name}", self.after)
        return "\n".join(difflib.unified_diff(old, new, old_name, new_name, lineterm="")) + "\n"

    def _verb(self) -> str:
        if self.after is None:
            return "remove"
        if self.before is None:
            return "add"
        return "update"


def _side_of_diff(name: str, content: bytes | None) -> tuple[str, list[str]]:
    if content is None:
        return "/dev/null", []
    return name, content.decode(errors="replace").splitlines()


def current(file: Path) -> bytes | None:
    """Return a file's content, or None if there is no such file."""
    if not file.exists():
        return None
    return file.read_bytes()


def apply(checkout: Path, changes: Iterable[Change]) -> None:
    """Make the changes in order, each one atomically. After a kill, a new plan finishes the work.

    Raises TfsmithError, having changed nothing, if a file is no longer as it was when planned.
    """
    changes = list(changes)
    for change in changes:
        if current(checkout / change.path) != change.before:
            reason = "it changed after the diff was made"
            raise TfsmithError.of("overlay-cannot-edit", file=change.path, reason=reason)
    for change in changes:
        file = checkout / change.path
        if change.after is None:
            file.unlink()
            with suppress(OSError):  # at the first folder that still holds something
                for folder in change.path.parents[:-1]:
                    (checkout / folder).rmdir()
        else:
            with disk.replacing(file.resolve()) as draft:
                draft.write_bytes(change.after)
                if change.before is not None:
                    shutil.copymode(file, draft)
