"""What commands print: results on standard output, problems on standard error."""

import os
import threading
import unicodedata
from collections.abc import Iterable, Sequence

import click
import msgspec

from tfsmith.problems import Diagnosis, printable

json_printed = threading.Event()
"""Set once the command has printed its one object."""


def colour() -> bool | None:
    """Return click's `color`: off if NO_COLOR asks for that, and else on for a terminal."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return None


def print_json(result: object) -> None:
    """Print the one object of `--json`. Structs and paths are converted."""
    import json

    # msgspec's encoder refuses a path that is not UTF-8, which json's can hold.
    text = json.dumps(msgspec.to_builtins(result, enc_hook=os.fspath))
    valid = json.loads(text, parse_constant=lambda _: None)  # NaN and infinity become null
    text = json.dumps(valid, indent=2, ensure_ascii=False)
    json_printed.set()
    # Each stray byte of such a path becomes \udcXX, which is JSON's escape for it too.
    click.echo(text.encode(errors="backslashreplace"))


def print_diagnoses(
    diagnoses: Iterable[Diagnosis], severity: str = "error", *, err: bool = True
) -> None:
    """Print problems, each with its evidence and fix."""
    hue = "red" if severity == "error" else "yellow"
    for diagnosis in diagnoses:
        label, rest = diagnosis.render(severity).split(":", 1)
        click.echo(f"{click.style(label, fg=hue, bold=True)}:{rest}", err=err, color=colour())


def print_table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """Print rows in aligned columns."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(map(_padded, row, widths))
        click.echo(indent + line.rstrip())


def _padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def exit_status(diagnoses: Sequence[Diagnosis]) -> int:
    """Return the status of a command that has printed its report: 1 if that holds problems."""
    return 1 if diagnoses else 0


def width(text: str) -> int:
    """Return the columns that a text takes in a terminal, where a Chinese character takes two."""
    wide = sum(unicodedata.east_asian_width(letter) in ("W", "F") for letter in text)
    return len(text) + wide


def size(count: float) -> str:
    """Return a number of bytes as people say it."""
    if count < 1000:
        return f"{count:.0f} B"
    for unit in ("kB", "MB", "GB"):
        count /= 1000
        if count < 1000:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:.1f} TB"
