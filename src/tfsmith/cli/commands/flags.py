"""`tfsmith flags`."""

import os
import re
import shlex
import subprocess

import click
import msgspec

from tfsmith.cli import options
from tfsmith.cli.output import print_json

LISTS = ("compile", "link", "cuda")


@click.command("flags")
@click.argument("lists", metavar="[compile|link|cuda]...", nargs=-1, type=click.Choice(LISTS))
@options.python_option
@options.tf_option
@options.json_option
def command(lists: tuple[str, ...], python: str | None, tf: str | None, as_json: bool) -> None:
    """Print the flags that compile and link a custom op.

    They are for projects that keep their own build. `compile` is for the C++ compiler, `link` for
    the linker, and `cuda` for nvcc. The default is `compile link`, and --json gives all three.
    """
    from tfsmith.ops.flags import compile_flags

    flags = compile_flags(python=python, tf=tf)
    if as_json:
        print_json({**msgspec.structs.asdict(flags), "diagnoses": []})
        return
    words: list[str] = []
    for name in lists or ("compile", "link"):
        words += getattr(flags, name)
    # As bytes, so that a path reaches the shell unchanged whatever the locale.
    click.echo(os.fsencode(_command_line(words)))


def _command_line(words: list[str]) -> str:
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    # `$(tfsmith flags)` does not remove quotes, so quote only what needs it. shlex would also
    # quote every letter outside ASCII.
    if re.search(r"[^\w@%+=:,./\x80-\U0010ffff-]", word):
        return shlex.quote(word)
    return word
