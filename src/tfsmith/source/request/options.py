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
    """The options of `tfsmith build`. docs/library.md gives the flag that each stands for."""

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
    sha256, target = options.get("sha256"), options.get("target", "wheel")
    origin, jobs = options.get("origin", "upstream"), options.get("jobs")
    if sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise _invalid("--sha256", "a SHA-256 has 64 hexadecimal digits")
    if not target.strip():
        raise _invalid("--target", f"give {', '.join(TARGETS)} or a //label")
    if origin not in ("upstream", "debian"):
        raise _invalid("--from", "give upstream or debian")
    if jobs is not None and jobs < 1:
        raise _invalid("--jobs", "give 1 or more")
    cuda_arch, debug_in = split(options.get("cuda_arch", ())), _each(options.get("debug_in", ()))
    cuda = options.get("cuda", bool(cuda_arch or options.get("cuda_version")))
    debug = options.get("debug", bool(debug_in))
    python, compiler = options.get("python"), options.get("compiler")
    request = BuildRequest(
        source=source,
        target=target.lower() if target.lower() in TARGETS else target,
        origin=origin,
        ref=options.get("ref"),
        sha256=sha256 and sha256.lower(),
        mirror=_url("--mirror", options.get("mirror"), "http", "https"),
        patches=tuple(patches.read(Path(file)) for file in _each(options.get("patches", ()))),
        python=os.fspath(python) if python else None,
        bazel=options.get("bazel"),
        compiler=os.fspath(compiler) if compiler else None,
        cpu=options.get("cpu") or None,
        cuda=cuda,
        cuda_version=options.get("cuda_version") if cuda else None,
        cuda_arch=cuda_arch,
        enable=split(options.get("enable", ())),
        disable=split(options.get("disable", ())),
        debug=debug,
        debug_in=debug_in if debug else (),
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
    return tuple(word for value in _each(given) for word in re.split(r"[,;\s]+", value) if word)


def bad_usage(message: str) -> TfsmithError:
    """Return the error for options that cannot be used as they were given."""
    return TfsmithError.of("bad-usage", message=message, command="tfsmith build")


def _network(options: BuildOptions) -> NetworkOptions:
    cache, executor = options.get("remote_cache"), options.get("remote_executor")
    folders = _absolute(options.get("distdirs", ()))
    if missing := [folder for folder in folders if not os.path.isdir(folder)]:
        raise _invalid("--distdir", f"{missing[0]} is not a folder")
    return NetworkOptions(
        remote_cache=_url("--remote-cache", cache, "http", "https", "grpc", "grpcs"),
        remote_executor=_url("--remote-executor", executor, "grpc", "grpcs"),
        remote_headers=tuple(map(_header, _each(options.get("remote_headers", ())))),
        remote_upload=options.get("remote_upload", True),
        distdirs=folders,
    )


def _url(flag: str, value: str | None, *schemes: str) -> str | None:
    """An error never quotes the address, because it can hold a password."""
    if not value or not value.strip():
        return None  # an empty value overrides the settings file
    scheme, _, rest = value.strip().partition("://")
    if scheme.lower() not in schemes:
        raise _invalid(flag, f"start it with {' or '.join(f'{each}://' for each in schemes)}")
    url = f"{scheme.lower()}://{rest.replace(' ', '%20')}"
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0 and parts.hostname.encode("idna")
    except ValueError:
        valid = None
    if not valid or re.search(r"[\x00-\x20?#]", url):
        form = "[USER:PASSWORD@]HOST[:PORT][/PATH], with any of /?# in a password %-encoded"
        raise _invalid(flag, f"give {scheme.lower()}://{form}")
    return url


def _header(text: str) -> Secret:
    """Takes NAME=VALUE, or NAME: VALUE as curl does."""
    if not (header := re.fullmatch(r"([\w.-]+) *[=:] *([ -~]+)", text.strip(), re.ASCII)):
        example = "'Authorization=Bearer TOKEN'"
        raise _invalid("--remote-header", f"give NAME=VALUE, in ASCII, such as {example}")
    return Secret(f"{header[1]}={header[2]}")


def _absolute(given: Paths) -> tuple[str, ...]:
    """Returns each path once, in a form that holds in any folder."""
    return tuple(dict.fromkeys(map(os.path.abspath, _each(given))))


def _each(given: AnyPath | Iterable[AnyPath]) -> tuple[str, ...]:
    """One value stands for a list of one."""
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    return tuple(os.fspath(each) for each in given)


def _invalid(flag: str, advice: str) -> TfsmithError:
    return bad_usage(f"Invalid value for {flag}: {advice}.")
