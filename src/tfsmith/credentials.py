"""Takes passwords and tokens out of text that is shown, logged or stored."""

import re

# Bazel's flags for the headers that it sends to a cache, an executor or an event service.
HEADER_FLAG = re.compile(r"--(?:remote(?:_cache|_exec|_downloader)?|bes)_header\b")

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_HEADER_VALUE = re.compile(rf"({HEADER_FLAG.pattern}[= ][^=\s]*=)[^\r\n]+")


def public(text: str) -> str:
    """Return text without the user name and password of any URL, or the value of a header.

    A value can hold spaces, so the rest of its line goes with it.
    """
    return _HEADER_VALUE.sub(r"\1...", _USER_AND_PASSWORD.sub("", text))
