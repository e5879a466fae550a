"""Checks the options of a source build, and turns them into a request."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypedDict
from urllib.parse import urlsplit

from tfsmith.credentials import Secret
from tfsmith.problems import TfsmithError
from tfsmith.source.request import TARGETS, BuildRequest, NetworkOptions, patches, secrets

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]
Words = str | Sequence[str]


class BuildOptions(TypedDict, total=False):
    """The options of `tfsmith build`. docs/reference/library.md gives the flag of each."""

    manifest: AnyPath | None
    offline: AnyPath | None
    target: str
    models: Paths
    ops: Paths
    origin: Literal["upstream", "debian"]
    ref: str | None
    sha256: str | None
    patches: Paths
    python: AnyPath | None
    bazel: str | None
    compiler: AnyPath | None
    cpu: str
    cuda: bool
    cuda_arch: Words
    cuda_version: str | None
    enable: Words
    disable: Words
    debug: bool
    debug_in: Words
    platform: str | None
    cross: str | None
    bazel_args: Words
    jobs: int | None
    mirror: str | None
    distdirs: Paths
    remote_cache: str | None
    remote_executor: str | None
    remote_headers: Words
    remote_upload: bool


def make_request(source: str, options: BuildOptions) -> BuildRequest:
    """Return the request for a source and its options. Raises TfsmithError for a wrong one."""
    sha256 = _sha256(options.get("sha256"))
    target = _target(options.get("target", "wheel"))
    origin = options.get("origin", "upstream")
    if origin not in ("upstream", "debian"):
        raise _invalid("--from", "give upstream or debian")
    jobs = options.get("jobs")
    if jobs is not None and jobs < 1:
        raise _invalid("--jobs", "give 1 or more")

    # A detail of CUDA or of debugging turns that on, unless it is turned off by name.
    cuda_arch = split(options.get("cuda_arch", ()))
    cuda_version = options.get("cuda_version")
    cuda = options.get("cuda", bool(cuda_arch or cuda_version))
    if not cuda:
        cuda_version = None
    debug_in = _each(options.get("debug_in", ()))
    debug = options.get("debug", bool(debug_in))
    if not debug:
        debug_in = ()

    request = BuildRequest(
        source=source,
        target=target,
        origin=origin,
        ref=options.get("ref"),
        sha256=sha256,
        mirror=_url("--mirror", options.get("mirror"), "http", "https"),
        patches=tuple(patches.read(Path(file)) for file in _each(options.get("patches", ()))),
        python=_tool(options.get("python")),
        bazel=options.get("bazel"),
        compiler=_tool(options.get("compiler")),
        cpu=options.get("cpu") or None,
        cuda=cuda,
        cuda_version=cuda_version,
        cuda_arch=cuda_arch,
        enable=split(options.get("enable", ())),
        disable=split(options.get("disable", ())),
        debug=debug,
        debug_in=debug_in,
        jobs=jobs,
        bazel_args=_each(options.get("bazel_args", ())),
        platform=options.get("platform"),
        site=_network(options),
        models=_absolute(options.get("models", ())),
        ops=_absolute(options.get("ops", ())),
        cross=options.get("cross"),
    )
    return secrets.without_credentials(request)


def split(given: Words) -> tuple[str, ...]:
    """Return the words of one or more lists such as `8.0,9.0`."""
    return tuple(re.findall(r"[^,;\s]+", " ".join(_each(given))))


def bad_usage(message: str) -> TfsmithError:
    """Return the error for options that cannot be used as they were given."""
    return TfsmithError.of("bad-usage", message=message, command="tfsmith build")


def _sha256(given: str | None) -> str | None:
    if not given:
        return given
    if not re.fullmatch(r"[0-9a-fA-F]{64}", given):
        raise _invalid("--sha256", "a SHA-256 has 64 hexadecimal digits")
    return given.lower()


def _target(given: str) -> str:
    if not given.strip():
        raise _invalid("--target", f"give {', '.join(TARGETS)} or a //label")
    if given.lower() in TARGETS:
        return given.lower()
    return given


def _tool(given: AnyPath | None) -> str | None:
    if not given:
        return None
    return os.fspath(given)


def _network(options: BuildOptions) -> NetworkOptions:
    folders = _absolute(options.get("distdirs", ()))
    for folder in folders:
        if not os.path.isdir(folder):
            raise _invalid("--distdir", f"{folder} is not a folder")
    cache = options.get("remote_cache")
    executor = options.get("remote_executor")
    return NetworkOptions(
        remote_cache=_url("--remote-cache", cache, "http", "https", "grpc", "grpcs"),
        remote_executor=_url("--remote-executor", executor, "grpc", "grpcs"),
        remote_headers=tuple(map(_header, _each(options.get("remote_headers", ())))),
        remote_upload=options.get("remote_upload", True),
        distdirs=folders,
    )


def _url(flag: str, value: str | None, *schemes: str) -> str | None:
    """Check a URL and normalise it. An error never quotes it, because it can hold a password."""
    if not value or not value.strip():
        return None  # an empty value overrides the settings file
    scheme, _, rest = value.strip().partition("://")
    scheme = scheme.lower()
    if scheme not in schemes:
        starts = " or ".join(f"{each}://" for each in schemes)
        raise _invalid(flag, f"start it with {starts}")
    url = f"{scheme}://{rest.replace(' ', '%20')}"
    if not _has_valid_host(url) or re.search(r"[\x00-\x20?#]", url):
        form = "[USER:PASSWORD@]HOST[:PORT][/PATH], with any of /?# in a password %-encoded"
        raise _invalid(flag, f"give {scheme}://{form}")
    return url


def _has_valid_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            return False
        return bool(parts.hostname.encode("idna"))
    except ValueError:
        return False


def _header(text: str) -> Secret:
    """Read a header that is given as NAME=VALUE, or as curl's NAME: VALUE."""
    header = re.fullmatch(r"([\w.-]+) *[=:] *([ -~]+)", text.strip(), re.ASCII)
    if not header:
        example = "'Authorization=Bearer TOKEN'"
        raise _invalid("--remote-header", f"give NAME=VALUE, in ASCII, such as {example}")
    return Secret(f"{header[1]}={header[2]}")


def _absolute(given: Paths) -> tuple[str, ...]:
    """Return the paths as absolute ones, each once."""
    return tuple(dict.fromkeys(map(os.path.abspath, _each(given))))


def _each(given: AnyPath | Iterable[AnyPath]) -> tuple[str, ...]:
    """Return an option's values, whether it was given one or a list."""
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    return tuple(os.fspath(each) for each in given)


def _invalid(flag: str, advice: str) -> TfsmithError:
    return bad_usage(f"Invalid value for {flag}: {advice}.")
