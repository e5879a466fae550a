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
    return False if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else None


def print_json(result: object) -> None:
    """Print the one object of `--json`. Structs and paths are converted."""
    try:
        encoded = msgspec.json.format(msgspec.json.encode(result, enc_hook=os.fspath), indent=2)
    except UnicodeEncodeError:  # a path that is not UTF-8, which only json's escapes can hold
        import json

        encoded = json.dumps(msgspec.to_builtins(result, enc_hook=os.fspath), indent=2).encode()
    json_printed.set()
    click.echo(encoded)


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
        padded = (cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True))
        click.echo(indent + "  ".join(padded).rstrip())


def width(text: str) -> int:
    """Return the columns that a text takes in a terminal, where a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def size(count: float) -> str:
    """Return a number of bytes as people say it."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"
