"""`tfsmith serve`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from tfsmith.cli import values
from tfsmith.cli.options import json_option, ops_option, python_option, tf_option
from tfsmith.cli.output import print_json, print_table
from tfsmith.cli.serve_options import make_options
from tfsmith.problems import TfsmithError

if TYPE_CHECKING:
    from tfsmith.serving.supervisor.server import Running

F = TypeVar("F", bound=Callable[..., Any])

PORT = click.IntRange(0, 65535)
FILE = values.PATH
SECONDS = click.FloatRange(0, 1e6)
THREADS = click.IntRange(-1, 4096)


class Command(click.Command):
    """Reads TensorFlow Serving's flags as it does: `--flag` alone is `--flag=true`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches = [p.opts[0] for p in self.params if p.type is click.BOOL and "_" in p.opts[0]]
        spelt = [f"{word}=true" if word in switches else word for word in args]
        try:
            return super().parse_args(ctx, spelt)
        except click.NoSuchOption as error:
            if "_" not in error.option_name:
                raise
            raise TfsmithError.of("serving-flag-unsupported", flag=error.option_name) from None


def limit(name: str, default: int, most: int | None, help: str) -> Callable[[F], F]:
    """Return the option for a count of at least 1."""
    kind = click.IntRange(1, most)
    return click.option(
        f"--{name}", type=kind, metavar="N", default=default, show_default=True, help=help
    )


def carried(
    name: str, kind: Any, help: str, metavar: str, default: object = None
) -> Callable[[F], F]:
    """Return the option for a flag of tensorflow_model_server."""
    return click.option(
        f"--{name}", type=kind, metavar=metavar, default=default, show_default=True, help=help
    )


@click.command(cls=Command)
@click.argument("folder", metavar="[DIR]", required=False, type=values.FOLDER_TEXT)
@ops_option
@python_option
@tf_option
@click.option("--name", metavar="NAME", help="The model's name in requests. Default: that of DIR.")
@click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", show_default=True, help="Where to listen."
)
@click.option(
    "--rest-port",
    type=PORT,
    metavar="N",
    help="The port for REST; 0 takes a free one. Default: 8501.",
)
@click.option(
    "--grpc-port",
    type=PORT,
    metavar="N",
    help="The port for gRPC; 0 takes a free one. Default: 8500.",
)
@limit("workers", 1, 256, "Processes that run the models.")
@limit("max-request-mb", 64, 2047, "Refuse a larger request.")
@limit("max-queue", 1024, None, "Refuse requests while a worker has this many.")
@json_option
@carried("model_name", str, "As --name. Default: default.", "NAME")
@carried("model_base_path", values.FOLDER_TEXT, "As DIR.", "DIR")
@carried("model_config_file", FILE, "Serve the models of this ModelServerConfig.", "FILE")
@carried("model_config_file_poll_wait_seconds", SECONDS, "0 reads it once.", "S", 0)
@carried("allow_version_labels_for_unavailable_models", bool, "Always so here.", "BOOL")
@carried("file_system_poll_wait_seconds", SECONDS, "0 never looks for new versions.", "S", 1)
@carried("load_retry_interval_micros", click.IntRange(0), "After a failure.", "N", 60_000_000)
@carried("port", PORT, "As --grpc-port, but 0 turns gRPC off.", "N")
@carried("rest_api_port", PORT, "As --rest-port, but 0 turns REST off.", "N")
@carried("rest_api_timeout_in_ms", click.IntRange(0, 2**31 - 1), "0 is no limit.", "N", 30_000)
@carried("enable_batching", bool, "Merge requests.", "BOOL", False)
@carried("batching_parameters_file", FILE, "BatchingParameters, as text.", "FILE")
@carried("enable_model_warmup", bool, "Replay a model's warm-up requests.", "BOOL", True)
@carried("monitoring_config_file", FILE, "Gives /metrics a second path.", "FILE")
@carried("saved_model_tags", str, "Separated by commas.", "TAGS", "serve")
@carried("tensorflow_intra_op_parallelism", THREADS, "Threads within an op.", "N", 0)
@carried("tensorflow_inter_op_parallelism", THREADS, "Ops that run at once.", "N", 0)
@carried("per_process_gpu_memory_fraction", click.FloatRange(0, 1), "0 grows as needed.", "F", 0)
def command(python: str | None, tf: str | None, as_json: bool, **flags: Any) -> None:
    """Serve models, custom ops included, over REST and gRPC.

    DIR is a SavedModel, or a folder of numbered versions. The APIs are TensorFlow Serving's, and
    the flags with underscores are those of its tensorflow_model_server.
    """
    from tfsmith.serving.supervisor import server
    from tfsmith.toolchain import tensorflows

    options = make_options(flags)
    server.preflight(options)
    server.serve(options, tensorflows.installation(python, tf), _print_json if as_json else _print)


def _print_json(running: "Running") -> None:
    print_json({**msgspec.structs.asdict(running), "diagnoses": []})


def _print(running: "Running") -> None:
    from urllib.parse import quote

    rows = []
    for name, numbers in running.models.items():
        url = f"http://{running.rest}/v1/models/{quote(name)}" if running.rest else ""
        rows.append((name, f"version {', '.join(map(str, numbers))}", url))
    click.echo("Serving")
    print_table([*rows, ("gRPC", "", running.grpc)] if running.grpc else rows, "  ")
