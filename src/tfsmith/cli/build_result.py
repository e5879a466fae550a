"""Prints what `tfsmith build` made."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfsmith.cli.output import print_table, size
from tfsmith.problems import printable

if TYPE_CHECKING:
    from tfsmith.source.api import BuildResult
    from tfsmith.source.selective.comparison import Comparison, Figures

LISTED = 8
FOLDERS = ("include/", "example/", "lib/cmake/", "lib/pkgconfig/")


def print_result(built: "BuildResult", folder: Path) -> None:
    """Print where the actions ran, how the result was verified, and its files."""
    from tfsmith.source.results.manifest import read

    actions, manifest = built.actions, read(built.manifest)
    counts = {
        "from the remote cache": actions.remote_cache,
        "from the disk cache": actions.disk_cache,
        "run remotely": actions.remote,
        "run here": actions.local,
    }
    if said := [f"{count:,} {where}" for where, count in counts.items() if count]:
        click.echo(f"Actions: {', '.join(said)}")
    verified = f"Verified{' under qemu-user' if built.emulated else ''}: {built.verified}"
    click.echo(
        verified
        if built.verified
        else "It is built. tfsmith does not run the result of a Bazel label."
    )
    if built.comparison:
        _print_comparison(built.comparison)
    if manifest.glibc:
        click.echo(f"It runs on {manifest.machine} Linux with glibc {manifest.glibc} or later.")
    shown = [name for name in manifest.outputs if not name.startswith(FOLDERS)][:LISTED]
    shown += [each for each in FOLDERS if any(name.startswith(each) for name in manifest.outputs)]
    for name in (*shown, built.manifest.name):
        click.echo(f"  {os.path.join(folder, name)}")


def _print_comparison(comparison: "Comparison") -> None:
    rows = [("", "this build", comparison.stock)]
    rows.append(("size", size(comparison.size), size(comparison.stock_size)))
    for run in (each for each in comparison.runs if not each.skipped):
        name = " ".join(filter(None, (Path(run.model).name, run.signature)))
        delegate = ", and the XNNPACK delegate takes it" if run.delegated else ""
        agrees = f"agrees with {comparison.stock} to {run.difference:.1g} of its largest value"
        click.echo(printable(f"  {name} {agrees}{delegate}"))
        if run.built and run.stock:
            both = zip(_cells(run.built), _cells(run.stock), strict=True)
            for what, cells in zip(("first answer", "each call", "memory"), both, strict=True):
                rows += [(f"{name}: {what}", *cells)] if all(cells) else []
    print_table(rows, indent="  ")


def _cells(figures: "Figures") -> tuple[str, str, str]:
    memory = size(figures.memory) if figures.memory else ""
    return _time(figures.start_seconds), _time(figures.call_seconds), memory


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.{1 if seconds >= 0.01 else 2 if seconds >= 1e-3 else 3}f} ms"
