"""The entry point: runs a command, prints how it failed if it did, and gives the exit status."""

import io
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile

import click

from tfsmith.calls import public_call
from tfsmith.cli import output, usage
from tfsmith.cli.groups import ModuleGroup
from tfsmith.cli.reporter import ConsoleReporter
from tfsmith.problems import Diagnosis, TfsmithError, diagnose

INTERRUPTED = 130

root = click.version_option(package_name="tfsmith")(
    ModuleGroup(
        "tfsmith.cli.commands",
        name="tfsmith",
        help="The native toolchain for TensorFlow.",
        epilog="`tfsmith COMMAND --help` describes a command. `tfsmith doctor` is a good start.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
)


def main(when_ready: Callable[[], None] = lambda: None) -> None:
    """Run the command line, and exit. `when_ready` is called once Ctrl-C can be handled."""
    try:
        when_ready()
        _prepare_process()
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = _interrupted(sys.argv[1:])
    # The job is over, and an interrupt of the interpreter's own exit would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(status)


def _prepare_process() -> None:
    # Ending as Ctrl-C does stops the child processes and removes half-written files.
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # A path that the terminal's encoding cannot hold is no reason to fail a finished job.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def run(arguments: Sequence[str]) -> int:
    """Run one command. Returns its exit status: what it returned, or 0 for None."""
    output.json_printed.clear()
    try:
        with public_call(ConsoleReporter()):
            status = root.main(
                list(arguments), "tfsmith", standalone_mode=False, color=output.colour()
            )
            return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return _interrupted(arguments)
    except click.UsageError as error:
        failure = usage.as_error(error, root, _own_arguments(arguments))
    except TfsmithError as error:
        failure = error
    _print_json_failure(arguments, failure.diagnoses)
    with suppress(OSError):
        output.print_diagnoses(failure.diagnoses)
    return failure.exit_code


def _interrupted(arguments: Sequence[str]) -> int:
    _print_json_failure(arguments, [diagnose("interrupted")])
    click.echo("Interrupted. Finished steps are kept.", err=True)
    return INTERRUPTED


def _own_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the arguments before `--`. Those after it are Bazel's."""
    return list(takewhile(lambda word: word != "--", arguments))


def _print_json_failure(arguments: Sequence[str], diagnoses: Sequence[Diagnosis]) -> None:
    """Print the one object that `--json` promises, unless the command already has."""
    if "--json" in _own_arguments(arguments) and not output.json_printed.is_set():
        with suppress(OSError):  # standard output may be what failed
            output.print_json({"diagnoses": diagnoses})
