"""Moves the credentials of a request into its `NetworkOptions`, which nothing shows or stores."""

from collections.abc import Iterable

from msgspec.structs import replace

from tfsmith import credentials
from tfsmith.credentials import HEADER_FLAG, Secret
from tfsmith.source.request import BuildRequest


def without_credentials(request: BuildRequest) -> BuildRequest:
    """Return the request with no credential in any of its URLs or Bazel's flags."""
    site, logins = request.site, list(request.site.logins)

    def bare(url: str | None) -> str | None:
        url, login = credentials.split(url) if url else (url, None)
        logins.extend([login] if login else [])
        return url

    source, mirror = bare(request.source.strip()) or "", bare(request.mirror)
    cache, executor = bare(site.remote_cache), bare(site.remote_executor)
    flags, secret = split_flags(request.bazel_args)
    site = replace(site, remote_cache=cache, remote_executor=executor, logins=tuple(logins))
    site = replace(site, secret_flags=site.secret_flags + secret)
    return replace(request, source=source, mirror=mirror, bazel_args=flags, site=site)


def split_flags(flags: Iterable[str]) -> tuple[tuple[str, ...], tuple[Secret, ...]]:
    """Return Bazel's flags without headers and passwords, and those that held one, whole."""
    shown: list[str] = []
    secret, words = [], iter(flags)
    for word in words:
        flag = f"{word}={next(words, '')}" if HEADER_FLAG.fullmatch(word) else word
        if HEADER_FLAG.match(flag):
            secret.append(Secret(flag))
        elif credentials.split(flag)[1]:
            if not flag.startswith("-") and shown:
                flag = f"{shown.pop()}={flag}"  # a URL given as a word of its own
            secret.append(Secret(flag))
            shown.append(credentials.split(flag)[0])
        else:
            shown.append(flag)
    return tuple(shown), tuple(secret)
