"""`tfsmith op build`."""

import shlex
from pathlib import Path

import click

from tfsmith import installs
from tfsmith.cli import values
from tfsmith.cli.options import (
    cuda_arch_option,
    json_option,
    output_option,
    python_option,
    tf_option,
)
from tfsmith.cli.output import print_diagnoses, print_json
from tfsmith.ops import build, editors, support
from tfsmith.ops import project as projects
from tfsmith.problems import TfsmithError, printable
from tfsmith.toolchain import tensorflows

NAMED_OPS = 5


@click.command("build")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=values.PATH)
@python_option
@tf_option
@output_option("FILE", "Where to put the library. Default: NAME.so beside the sources.")
@click.option("--debug", is_flag=True, help="Keep symbols and assertions, for a debugger.")
@click.option("--sanitize", is_flag=True, help="Catch bad memory use and undefined behaviour.")
@cuda_arch_option("those present")
@click.option("--no-cuda", is_flag=True, help="Leave the CUDA sources out.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Run N compilers at once. Default: what fits.",
)
@click.option("--dry-run", is_flag=True, help="Print the commands, and compile nothing.")
@json_option
def command(
    paths: tuple[Path, ...],
    python: str | None,
    tf: str | None,
    output: Path | None,
    debug: bool,
    sanitize: bool,
    cuda_archs: tuple[str, ...],
    no_cuda: bool,
    jobs: int | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Compile a custom op, and check that it will load.

    PATH is source files, a folder, or a project file. The default is the current folder.
    """
    project = projects.read(paths or [Path()])
    installation = tensorflows.installation(python, tf)
    options = build.Options(
        output=_output(output, project, installation),
        debug=debug,
        sanitize=sanitize,
        cuda=not no_cuda,
        cuda_archs=cuda_archs,
        jobs=jobs,
        precompile=support.may_precompile(),
    )
    if dry_run:
        _print_commands(project, installation, options, as_json)
        return 0
    built = build.build(project, installation, options)
    editors.update(project.root, built.invocations)
    for message in built.messages:
        click.echo(message, err=True)
    print_diagnoses(built.warnings, "warning")
    if as_json:
        shown = ("library", "cached", "portable", "ops", "preload", "warnings")
        fields = {name: getattr(built, name) for name in shown}
        print_json({**fields, "tensorflow": installation.version, "diagnoses": []})
        return 0
    target = "2.5 and later" if built.portable else installation.version
    state = "Up to date" if built.cached else "Built"
    ops = ", ".join(built.ops[:NAMED_OPS]) + ", ..." * (len(built.ops) > NAMED_OPS)
    click.echo(printable(f"{state}: {built.library} ({ops or 'no op'}), for TensorFlow {target}"))
    if built.preload:
        preload, interpreter = (
            shlex.quote(" ".join(built.preload)),
            shlex.quote(str(installation.python)),
        )
        click.echo(
            f"Run it with: LD_PRELOAD={preload} ASAN_OPTIONS=detect_leaks=0 {interpreter} ..."
        )
    return 0


def _output(
    given: Path | None, project: projects.Project, installation: installs.Installation
) -> Path:
    name = project.name + support.SUFFIXES[installation.system]
    output = (given or project.root).absolute()
    if output.is_dir():
        return output / name
    if output.suffix.lower() in (*projects.SUFFIXES, ".h", ".hpp", ".py", ".toml"):
        raise TfsmithError.of(
            "bad-output", output=output, reason="that is the name of a source file"
        )
    if output.exists() and not output.is_file():
        raise TfsmithError.of("bad-output", output=output, reason="it is not a plain file")
    return output


def _print_commands(
    project: projects.Project,
    installation: installs.Installation,
    options: build.Options,
    as_json: bool,
) -> None:
    from tfsmith.ops import compiling, ninja

    commands = compiling.plan(build.settle(project, installation, options), Path())
    lines = [*map(commands.compile, commands.project.sources), commands.link()]
    if as_json:
        print_json({"directory": project.root, "commands": lines, "diagnoses": []})
    else:
        click.echo("\n".join(map(ninja.shell, lines)))
