"""`tfsmith op check`."""

from pathlib import Path

import click

from tfsmith.cli import values
from tfsmith.cli.options import json_option, python_option, tf_option
from tfsmith.cli.output import print_diagnoses, print_json
from tfsmith.ops import check
from tfsmith.problems import printable
from tfsmith.toolchain import tensorflows


@click.command("check")
@click.argument("library", type=values.PATH)
@python_option
@tf_option
@json_option
def command(library: Path, python: str | None, tf: str | None, as_json: bool) -> int:
    """Say whether an op library will load, and if not, why.

    LIBRARY is only read: it is never loaded or run.
    """
    check.require(library)
    installation = tensorflows.installation(python, tf)
    diagnoses = check.check(library, installation)
    warnings = () if diagnoses else check.cautions(library, installation)
    if as_json:
        verdict = {
            "library": library.absolute(),
            "tensorflow": installation.version,
            "loads": not diagnoses,
        }
        print_json({**verdict, "diagnoses": diagnoses, "warnings": warnings})
    elif diagnoses:
        print_diagnoses(diagnoses, err=False)
    else:
        click.echo(printable(f"{library} will load in TensorFlow {installation.version}"))
        print_diagnoses(warnings, "warning")
    return 1 if diagnoses else 0
