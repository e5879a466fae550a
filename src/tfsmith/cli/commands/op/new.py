"""`tfsmith op new`."""

import shlex
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from tfsmith import releases
from tfsmith.cli import values
from tfsmith.cli.options import json_option
from tfsmith.cli.output import print_json
from tfsmith.ops import installations, skeletons
from tfsmith.problems import TfsmithError


@click.command("new")
@click.argument("name", type=values.FOLDER)
@click.option(
    "--kind",
    type=click.Choice(list(skeletons.KINDS), case_sensitive=False),
    default="portable",
    show_default=True,
    help="portable: one binary for TensorFlow 2.5 and later. basic: TensorFlow's own C++ classes. "
    "cuda: with a GPU kernel. dataset: a tf.data source.",
)
@json_option
def command(name: Path, kind: str, as_json: bool) -> None:
    """Start an op project: kernel, wrapper, gradient and tests.

    NAME is the folder to make, which also names the op.
    """
    installation = None
    with suppress(TfsmithError):
        installation = installations.inside(installations.active())
    written = skeletons.write(name, kind, installation)
    if as_json:
        print_json({**msgspec.structs.asdict(written), "diagnoses": []})
        return
    click.echo(f"Wrote the {kind} op {written.op} in {written.folder}")
    for file in written.files:
        click.echo(f"  {file}")
    next_command = f"tfsmith op test {shlex.quote(str(name))}"
    if not installation:
        next_command += f" --tf {releases.resolve('latest').minor}"
    click.echo(f"Next: {next_command}")
