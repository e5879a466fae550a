"""Links an op's objects, and records the libraries that went in."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from tfsmith import process, progress
from tfsmith.ops.build import fingerprint, messages, ninja
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.compilers import gnu
from tfsmith.ops.build.fingerprint import Fingerprint
from tfsmith.ops.check import checker
from tfsmith.problems import TfsmithError, diagnose


def run(commands: Commands, record: Fingerprint) -> None:
    """Link the objects with TensorFlow's framework library.

    The far larger rest of TensorFlow is linked only if the framework leaves symbols undefined.
    """
    installation = commands.settings.installation
    classic = not commands.settings.portable
    started = time.time_ns()
    with progress.step(f"Link {commands.library.name}"):
        _link(commands, record.runtime)
        may_need_more = classic and installation.system == "linux" and not record.runtime
        if may_need_more:
            further = checker.further_library(commands.library, installation)
            if further:
                record.runtime = str(further)
                _link(commands, record.runtime)
    linked = list(_linked_files(commands))
    if classic:
        linked += filter(None, (installation.framework, installation.cc))
    record.enter(fingerprint.LINK, [], map(str, linked), started)


def _link(commands: Commands, runtime: str | None) -> None:
    argv = commands.link(Path(runtime) if runtime else None)
    finished = process.run(argv, env=ninja.environment(), cwd=commands.settings.project.root)
    if finished.status:
        lines = finished.output.splitlines()[: messages.MAX_LINES]
        evidence = [line[: messages.MAX_WIDTH] for line in lines]
        failed = diagnose("op-link-failed", evidence, library=commands.library.name)
        raise TfsmithError(failed, log=finished.output)


def _linked_files(commands: Commands) -> Iterator[Path]:
    """Yield the user's libraries that the link may have read."""
    project = commands.settings.project
    words = [*map(gnu.library_argument, project.libraries), *commands.settings.user_link_flags]
    folders = list(project.library_dirs)
    folders += [project.root / word[2:] for word in words if word.startswith("-L")]
    for word in words:
        if word.startswith("-l"):
            files = [folder / name for folder in folders for name in _file_names(word)]
        else:
            files = [project.root / word]
        yield from filter(os.path.isfile, files)


def _file_names(flag: str) -> list[str]:
    """Return the names that the linker looks for, given `-lNAME` or `-l:FILE`."""
    if flag.startswith("-l:"):
        return [flag[3:]]
    return [f"lib{flag[2:]}.{suffix}" for suffix in ("a", "so", "dylib")]
