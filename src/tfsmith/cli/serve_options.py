"""Resolves the flags of `serve`, ours and TensorFlow Serving's, once into the server's options."""

import os
from pathlib import Path
from typing import Any

import click

from tfsmith.serving import configs
from tfsmith.serving.options import Batching, Limits, Options, Runtime, Source, Watch


def make_options(flags: dict[str, Any]) -> Options:
    """Return what the flags ask for. Raises click.UsageError if they clash, or TfsmithError."""
    rest = _port(flags, "rest_port", "rest_api_port", 8501)
    grpc = _port(flags, "grpc_port", "port", 8500)
    if rest is None and grpc is None:
        raise click.UsageError("REST and gRPC are both turned off.")
    if rest and rest == grpc:
        raise click.UsageError(f"REST and gRPC cannot share port {rest}.")
    batching, monitoring = flags["batching_parameters_file"], flags["monitoring_config_file"]
    if batching and not flags["enable_batching"]:
        raise click.UsageError("--batching_parameters_file needs --enable_batching.")
    merging = configs.batching(batching) if batching else Batching()
    return Options(
        sources=_sources(flags),
        config_file=flags["model_config_file"],
        ops=tuple(path.absolute() for path in flags["ops"]),
        host=flags["host"],
        rest_port=rest,
        grpc_port=grpc,
        workers=flags["workers"],
        metrics_path=configs.metrics_path(monitoring) if monitoring else "/metrics",
        batching=merging if flags["enable_batching"] else None,
        limits=Limits(
            flags["max_request_mb"] << 20, flags["max_queue"], flags["rest_api_timeout_in_ms"] / 1e3
        ),
        runtime=Runtime(
            tuple(tag.strip() for tag in flags["saved_model_tags"].split(",")),
            flags["enable_model_warmup"],
            flags["tensorflow_intra_op_parallelism"],
            flags["tensorflow_inter_op_parallelism"],
            flags["per_process_gpu_memory_fraction"],
        ),
        watch=Watch(
            flags["file_system_poll_wait_seconds"],
            flags["model_config_file_poll_wait_seconds"],
            flags["load_retry_interval_micros"] / 1e6,
        ),
    )


def _port(flags: dict[str, Any], ours: str, theirs: str, default: int) -> int | None:
    if flags[theirs] is None:
        return default if flags[ours] is None else int(flags[ours])
    if flags[ours] is not None:
        raise click.UsageError(f"Give --{ours.replace('_', '-')} or --{theirs}, not both.")
    return int(flags[theirs]) or None


def _sources(flags: dict[str, Any]) -> tuple[Source, ...]:
    from tfsmith.serving.supervisor import versions

    folder, base, file = flags["folder"], flags["model_base_path"], flags["model_config_file"]
    if bool(folder) == bool(base or file):
        raise click.UsageError("Give one of DIR, --model_base_path and --model_config_file.")
    if file:  # Serving's image passes --model_name and --model_base_path too, and ignores them
        return configs.sources(file)
    name = flags["name"] or flags["model_name"]
    if folder and not name:
        named = Path(os.path.abspath(os.path.expanduser(folder)))
        is_version = versions.is_saved_model(named) and versions.number_of(named.name) is not None
        name = (named.parent if is_version else named).name
    return (configs.source(name or "default", folder or base),)
