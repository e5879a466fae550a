"""Checks a client's HandleReloadConfigRequest against the folders that are allowed."""

from collections.abc import Sequence
from pathlib import Path

from tfsmith.problems import TfsmithError
from tfsmith.runtime.capi import Code
from tfsmith.serving import configs
from tfsmith.serving.options import Source
from tfsmith.serving.worker_protocol import Failure, one_line

_CODES = {
    "reload-not-allowed": Code.PERMISSION_DENIED,
    "no-model-versions": Code.NOT_FOUND,
    "store-unreachable": Code.UNAVAILABLE,
    "bad-serving-config": Code.INVALID_ARGUMENT,
    "bad-model-name": Code.INVALID_ARGUMENT,
    "remote-model-path": Code.INVALID_ARGUMENT,
}


def sources(config: bytes, roots: Sequence[str]) -> tuple[Source, ...]:
    """Return the models of a serialized ModelServerConfig. Raises TfsmithError."""
    from tfsmith.serving import protos

    parsed = protos.serving("ModelServerConfig").FromString(config)
    found = configs.sources_in(parsed, "the request's config", may_be_blank=False)
    for source in found:
        if not any(_is_within(source.path, configs.location(root)) for root in roots):
            raise TfsmithError.of("reload-not-allowed", path=source.path)
    return found


def failure(error: TfsmithError) -> Failure:
    """Return what to tell the client."""
    code = _CODES.get(error.diagnoses[0].id, Code.FAILED_PRECONDITION)
    return Failure(code, one_line(error))


def _is_within(path: Path | str, root: Path | str) -> bool:
    if isinstance(path, Path) and isinstance(root, Path):
        return path.resolve().is_relative_to(root.resolve())
    if isinstance(path, Path) or ".." in path.split("/"):
        return False
    return f"{path}/".startswith(f"{root}/")
