"""The entry point: runs a command, prints how it failed if it did, and gives the exit status."""

import io
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

import click

from tfsmith import progress
from tfsmith.cli import failures, output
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


def main() -> None:
    """Run the command line, and exit."""
    # Ending as Ctrl-C does stops children and removes drafts.
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # A path that the terminal's encoding cannot hold is no reason to fail a finished job.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run one command. Returns its exit status: what it returned, or 0 for None."""
    own = list(takewhile("--".__ne__, arguments))  # the rest are Bazel's
    output.json_printed.clear()
    try:
        with progress.reporting(ConsoleReporter()):
            status = root.main(
                list(arguments), "tfsmith", standalone_mode=False, color=output.colour()
            )
            return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        _answer(own, [diagnose("interrupted")])
        click.echo("Interrupted. Finished steps are kept.", err=True)
        return INTERRUPTED
    except click.UsageError as error:
        failure = failures.of_usage(error, root, own)
    except OSError as error:
        failure = failures.of_system(error)
    except UnicodeEncodeError as error:
        failure = failures.of_text(error)
    except TfsmithError as error:
        failure = failures.explained(error)
    _answer(own, failure.diagnoses)
    with suppress(OSError):
        output.print_diagnoses(failure.diagnoses)
    return failure.exit_code


def _answer(arguments: Sequence[str], diagnoses: Sequence[Diagnosis]) -> None:
    """Print the one object that `--json` promises, unless the command already has."""
    if "--json" in arguments and not output.json_printed.is_set():
        with suppress(OSError):  # standard output may be what failed
            output.print_json({"diagnoses": diagnoses})
