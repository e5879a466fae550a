"""Links an op's objects, and records the libraries that went in."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from tfsmith import process, progress
from tfsmith.ops.build import fingerprint, messages, ninja
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.fingerprint import Fingerprint
from tfsmith.ops.check import checker
from tfsmith.problems import TfsmithError, diagnose


def run(commands: Commands, record: Fingerprint) -> None:
    """Link the framework, and only if that leaves a gap, the far larger rest of TensorFlow."""
    installation, started = commands.settings.installation, time.time_ns()

    def link() -> None:
        argv = commands.link(Path(record.runtime) if record.runtime else None)
        finished = process.run(argv, env=ninja.environment(), cwd=commands.settings.project.root)
        if finished.status:
            evidence = [line[: messages.MAX_WIDTH] for line in finished.output.splitlines()]
            failed = diagnose(
                "op-link-failed", evidence[: messages.MAX_LINES], library=commands.library.name
            )
            raise TfsmithError(failed, log=finished.output)

    with progress.step(f"Link {commands.library.name}"):
        link()
        classic = not commands.settings.portable
        if classic and installation.system == "linux" and not record.runtime:
            further = checker.further_library(commands.library, installation)
            if further:
                record.runtime = str(further)
                link()
    outside = [*_linked_files(commands), *([installation.framework, installation.cc] * classic)]
    record.enter(fingerprint.LINK, [], [str(file) for file in outside if file], started)


def _linked_files(commands: Commands) -> Iterator[Path]:
    """Yield the user's libraries that the link may have read."""
    project = commands.settings.project
    words = [name if os.path.isabs(name) else f"-l{name}" for name in project.libraries]
    words += commands.settings.user_link_flags
    folders = [
        *project.library_dirs,
        *(project.root / word[2:] for word in words if word[:2] == "-L"),
    ]
    for word in words:
        shapes = (
            [word[3:]]
            if word[:3] == "-l:"
            else [f"lib{word[2:]}.{end}" for end in ("a", "so", "dylib")]
        )
        files = (
            [at / shape for at in folders for shape in shapes]
            if word[:2] == "-l"
            else [project.root / word]
        )
        yield from filter(os.path.isfile, files)
