"""`tfsmith cache`."""

import re
import time
from typing import Any

import click

from tfsmith import cache
from tfsmith.cli.options import json_option
from tfsmith.cli.output import print_json, print_table, size
from tfsmith.toolchain import pruning

DEFAULT_AGE = "30d"


class Amount(click.ParamType):  # type: ignore[type-arg]
    """A number and one of these units, in any letter case."""

    def __init__(self, name: str, example: str, units: dict[str, int]) -> None:
        self.name = name
        self.example = example
        self.units = units

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower())
        if match and float(match[1]) == 0:  # zero needs no unit
            return 0.0
        if not match or match[2] not in self.units:
            self.fail(f"{value!r} is not {self.name}; write it as {self.example}", param, ctx)
        return float(match[1]) * self.units[match[2]]


def _size_units() -> dict[str, int]:
    units = {"b": 1}
    for power, prefix in enumerate("kmgt", 1):
        units[prefix] = 1000**power
        units[f"{prefix}b"] = 1000**power
        units[f"{prefix}ib"] = 1024**power
    return units


AGE = Amount("an age", "30d, 12h or 2w", {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800})
SIZE = Amount("a size", "20GB or 500MB", _size_units())


@click.group("cache")
def command() -> None:
    """List or prune the tools and builds that tfsmith keeps."""


@command.command("dir")
@json_option
def show_folder(as_json: bool) -> None:
    """Print the cache's folder. TFSMITH_CACHE moves it."""
    if as_json:
        print_json({"folder": cache.root(), "diagnoses": []})
    else:
        click.echo(str(cache.root()))


@command.command("list")
@json_option
def list_entries(as_json: bool) -> None:
    """List the entries, most recently used first."""
    entries = pruning.entries()[::-1]
    total = sum(entry.size for entry in entries)
    if as_json:
        print_json({"folder": cache.root(), "size": total, "entries": entries, "diagnoses": []})
        return
    _print(entries)
    click.echo(f"{size(total)} in {cache.root()}")


@command.command("prune")
@click.option("--older-than", type=AGE, metavar="AGE", help="Remove entries unused for this long.")
@click.option(
    "--max-size", type=SIZE, metavar="SIZE", help="Remove the oldest entries, down to this size."
)
@click.option("--all", "everything", is_flag=True, help="Remove every entry that is not in use.")
@click.option("--dry-run", is_flag=True, help="List the entries, but remove nothing.")
@json_option
def prune(
    older_than: float | None, max_size: float | None, everything: bool, dry_run: bool, as_json: bool
) -> None:
    """Remove entries; by default, those unused for 30 days. What is in use always stays."""
    if everything:
        older_than = 0
    elif older_than is None and max_size is None:
        older_than = AGE.convert(DEFAULT_AGE, None, None)
    pruned = pruning.prune(older_than, max_size, dry_run=dry_run)
    freed = sum(entry.size for entry in pruned.removed)
    if as_json:
        print_json(
            {"removed": pruned.removed, "in_use": pruned.in_use, "freed": freed, "diagnoses": []}
        )
        return
    _print(pruned.removed)
    verb = "Would free" if dry_run else "Freed"
    summary = f"{verb} {size(freed)}"
    if pruned.in_use:
        summary += f", and {len(pruned.in_use)} in use stayed"
    click.echo(summary)


def _print(entries: list[pruning.Entry]) -> None:
    rows = [(f"{entry.kind}/{entry.name}", size(entry.size), _use(entry)) for entry in entries]
    print_table(rows)


def _use(entry: pruning.Entry) -> str:
    if entry.in_use:
        return "in use"
    seconds = max(0, time.time() - entry.last_used)
    for unit in ("d", "h"):
        if seconds >= AGE.units[unit]:
            return f"{seconds // AGE.units[unit]:.0f} {unit} ago"
    return f"{seconds // 60:.0f} min ago"
