"""Moves the credentials of a request into its `NetworkOptions`, which nothing shows or stores."""

from collections.abc import Iterable

from msgspec.structs import replace

from tfsmith import credentials
from tfsmith.credentials import HEADER_FLAG, Secret
from tfsmith.source.request import BuildRequest


def without_credentials(request: BuildRequest) -> BuildRequest:
    """Return the request with no credential in any of its URLs or Bazel's flags."""
    site = request.site
    logins = list(site.logins)

    def bare(url: str | None) -> str | None:
        if not url:
            return url
        url, login = credentials.split(url)
        if login:
            logins.append(login)
        return url

    source = bare(request.source.strip()) or ""
    mirror = bare(request.mirror)
    cache = bare(site.remote_cache)
    executor = bare(site.remote_executor)
    flags, secret = split_flags(request.bazel_args)
    site = replace(
        site,
        remote_cache=cache,
        remote_executor=executor,
        logins=tuple(logins),
        secret_flags=site.secret_flags + secret,
    )
    return replace(request, source=source, mirror=mirror, bazel_args=flags, site=site)


def split_flags(flags: Iterable[str]) -> tuple[tuple[str, ...], tuple[Secret, ...]]:
    """Return Bazel's flags without headers and passwords, and those that held one, whole."""
    shown: list[str] = []
    secret = []
    words = iter(flags)
    for flag in words:
        if HEADER_FLAG.fullmatch(flag):  # its value is the next word
            flag = f"{flag}={next(words, '')}"
        _, login = credentials.split(flag)
        if HEADER_FLAG.match(flag):
            secret.append(Secret(flag))
        elif login:
            if not flag.startswith("-") and shown:
                flag = f"{shown.pop()}={flag}"  # a URL given as a word of its own
            bare, _ = credentials.split(flag)
            secret.append(Secret(flag))
            shown.append(bare)
        else:
            shown.append(flag)
    return tuple(shown), tuple(secret)
