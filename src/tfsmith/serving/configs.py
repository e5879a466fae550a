"""Reads TensorFlow Serving's configuration files, which are protobuf text."""

import os
import re
from pathlib import Path
from typing import Any

from tfsmith.problems import TfsmithError
from tfsmith.serving.options import Batching, Source

MAX_BYTES = 1 << 20


def source(name: str, path: str, **policy: Any) -> Source:
    """Return a model to serve. Raises TfsmithError for a name or path that cannot be served."""
    if not name or re.search(r"[/:\x00-\x1f\ud800-\udfff]", name):
        raise TfsmithError.of("bad-model-name", name=repr(name))
    if re.match(r"\w\w+://", path):
        raise TfsmithError.of("remote-model-path", path=path)
    return Source(name, Path(os.path.expanduser(path)).absolute(), **policy)


def sources(file: Path) -> tuple[Source, ...]:
    """Return the models of a `--model_config_file`. Raises TfsmithError."""
    found: dict[str, Source] = {}
    for model in _read(file, "ModelServerConfig").model_config_list.config:
        policy = model.model_version_policy
        if model.name in found:
            raise _bad(file, f"it lists the model {model.name!r} twice")
        if not model.base_path:
            raise _bad(file, f"the model {model.name!r} has no base_path")
        if model.model_platform not in ("", "tensorflow"):
            raise _bad(file, f"the model_platform {model.model_platform!r} is not supported")
        if policy.HasField("specific") and not policy.specific.versions:
            raise _bad(file, f"the policy of {model.name!r} lists no versions")
        found[model.name] = source(
            model.name,
            model.base_path,
            latest=None if policy.HasField("all") else policy.latest.num_versions or 1,
            specific=tuple(policy.specific.versions),
            labels=dict(model.version_labels),
        )
    if not found:
        raise _bad(file, "it lists no model")
    return tuple(found.values())


def batching(file: Path) -> Batching:
    """Return the content of a `--batching_parameters_file`. Raises TfsmithError."""
    given, usual = _read(file, "BatchingParameters"), Batching()

    def number(field: str, default: int, least: int = 1) -> int:
        if not given.HasField(field):
            return default
        if (value := int(getattr(given, field).value)) < least:
            raise _bad(file, f"{field} must be at least {least}")
        return value

    size = request = number("max_batch_size", usual.max_size)
    allowed = tuple(given.allowed_batch_sizes)
    if given.enable_large_batch_splitting.value:
        size = number("max_execution_batch_size", allowed[-1] if allowed else request)
    if allowed and (list(allowed) != sorted(set(allowed)) or allowed[0] < 1 or allowed[-1] != size):
        raise _bad(file, f"allowed_batch_sizes must rise, and end with the largest batch, {size}")
    return Batching(
        max_size=size,
        max_request=request,
        wait_seconds=number("batch_timeout_micros", 0, least=0) / 1e6,
        max_batches=number("max_enqueued_batches", usual.max_batches),
        threads=number("num_batch_threads", 0) or None,
        allowed_sizes=allowed,
    )


def metrics_path(file: Path) -> str:
    """Return the route that a `--monitoring_config_file` asks for. Raises TfsmithError."""
    path = _read(file, "MonitoringConfig").prometheus_config.path
    if path and not path.startswith("/"):
        raise _bad(file, f"the path {path!r} must start with a slash")
    return str(path or "/monitoring/prometheus/metrics")


def _read(file: Path, message: str) -> Any:
    from tfsmith.runtime.messages import DecodeError
    from tfsmith.serving import protos

    try:
        if file.stat().st_size > MAX_BYTES:
            raise _bad(file, "it is larger than 1 MiB")
        return protos.parse_text(message, file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise _bad(file, error.strerror) from None
    except UnicodeDecodeError:
        raise _bad(file, "it is not saved as UTF-8") from None
    except DecodeError as error:
        raise _bad(file, str(error)) from None


def _bad(file: Path, reason: str | None) -> TfsmithError:
    return TfsmithError.of("bad-serving-config", file=file, reason=reason)
