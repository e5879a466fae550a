"""Words the lines that could not be ported, all in one diagnosis."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsmith.ops.build import messages
from tfsmith.ops.porting.porter import FilePort
from tfsmith.ops.porting.rewriting import Blocker
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.releases import api_changes

MAX_LINES = 200


def blockers(
    ports: Iterable[FilePort], output: str, is_own: messages.IsOwn, version: str
) -> list[Blocker]:
    """Return the lines of failed sources that use a removed API, given the compiler's output."""
    errors = messages.own_errors(output, is_own)
    found = {
        f"{one.file}:{one.line}": one
        for port in ports
        for one in port.blockers
        if one.certain or f"{one.file}:{one.line}" in errors
    }
    changes = [one for one in api_changes.every() if one.errors and one.applies_to(version)]
    for place, error in errors.items():
        if change := next((one for one in changes if re.search(one.errors, error.text)), None):
            file, _, line = place.rpartition(":")
            found.setdefault(
                place, Blocker(Path(file), int(line), change.name, change.instead, True)
            )
    return sorted(found.values())


def not_ported(lines: Sequence[Blocker], version: str) -> Diagnosis:
    """Return the diagnosis that lists each of those lines with its API and the replacement."""
    evidence = [str(line) for line in lines[:MAX_LINES]]
    evidence += [f"and {len(lines) - MAX_LINES} more lines"] * (len(lines) > MAX_LINES)
    count = "1 line uses" if len(lines) == 1 else f"{len(lines)} lines use"
    return diagnose("op-not-ported", evidence, count=count, release=version)
