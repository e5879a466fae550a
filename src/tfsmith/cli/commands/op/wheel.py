"""`tfsmith op wheel`."""

from pathlib import Path

import click
import msgspec

from tfsmith.cli import values
from tfsmith.cli.options import (
    cuda_arch_option,
    json_option,
    output_option,
    pythons_option,
    releases_option,
)
from tfsmith.cli.output import print_json
from tfsmith.ops import installations


@click.command("wheel")
@click.argument("path", default=".", type=values.PATH)
@pythons_option
@releases_option
@cuda_arch_option("every family that nvcc knows")
@output_option("DIR", "The folder for the wheel. Default: dist/ in the project.")
@click.option("--force", is_flag=True, help="Replace any file that has the wheel's name.")
@json_option
def command(
    path: Path,
    releases: tuple[str, ...],
    pythons: tuple[str, ...],
    cuda_archs: tuple[str, ...],
    output: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Make a wheel that installs without a compiler.

    PATH is the project's folder or file; the default is the current folder. If you name no
    TensorFlow, the project's `tf` setting is used, or else the active environment.
    """
    from tfsmith.wheels import distributions

    request = distributions.WheelRequest(
        path=path,
        pythons=pythons,
        releases=releases,
        cuda_archs=installations.split(*cuda_archs),
        ambient=installations.active(),
    )
    project = path if path.is_dir() else path.parent
    folder = output or project / "dist"
    made = distributions.wheel(request, folder.absolute(), force=force)
    if as_json:
        print_json({**msgspec.structs.asdict(made), "diagnoses": []})
    else:
        click.echo(made.wheel)
        click.echo(f"For TensorFlow {', '.join(made.tensorflow) or '2.5 and later'}", err=True)
