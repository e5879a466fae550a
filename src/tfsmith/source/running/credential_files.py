"""Hands credentials to Bazel through private files, so that no command line or log holds them."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from tfsmith.credentials import Secret, split
from tfsmith.source.plan import Bazel
from tfsmith.source.steps import Run


@contextmanager
def credential_flags(step: Run, bazel: Bazel, secret: Sequence[Secret]) -> Iterator[Run]:
    """Yield a Bazel command with the flags `secret` and the mirror's password, for one run."""
    if not bazel.secret and not bazel.mirror:
        yield step
        return
    start = step.argv[: len(bazel.start)]
    verb, *rest = step.argv[len(bazel.start) :]
    env = step.env
    # The server would copy its flags and the client's variables into java.log.
    start += (f"--host_jvm_args=-Djava.util.logging.config.file={os.devnull}",)
    with tempfile.TemporaryDirectory(prefix="tfsmith-") as folder:
        if secret and verb != "query":
            bazelrc = Path(folder, "bazelrc")
            _write_bazelrc(bazelrc, verb, secret)
            start += (f"--bazelrc={bazelrc}",)
            rest = _without_bare_forms(rest, secret)
        if bazel.mirror and bazel.mirror.user:
            netrc = Path(folder, "netrc")
            _write_netrc(netrc, bazel.mirror.place, bazel.mirror.user)
            env += (("NETRC", str(netrc)),)
        yield replace(step, argv=(*start, verb, *rest), env=env)


def _write_bazelrc(file: Path, verb: str, secret: Sequence[Secret]) -> None:
    lines = [f"{verb} {_quoted(flag.reveal())}\n" for flag in secret]
    file.write_text("".join(lines), encoding="utf-8")


def _without_bare_forms(words: list[str], secret: Sequence[Secret]) -> list[str]:
    """Drop each secret flag's form without its credential, which would override the file's."""
    bare = {split(flag.reveal())[0] for flag in secret}
    return [word for word in words if word not in bare]


def _write_netrc(file: Path, place: str, user: Secret) -> None:
    """Write the mirror's login, and after it the user's own netrc file."""
    mirror = urlsplit(f"//{user.reveal()}@{place}")
    fields = {"machine": mirror.hostname, "login": mirror.username, "password": mirror.password}
    lines = [f"{name} {unquote(value)}\n" for name, value in fields.items() if value]
    content = "".join(lines).encode()
    own = Path(os.environ.get("NETRC") or Path.home() / ".netrc")
    if own.is_file():
        content += own.read_bytes()
    file.write_bytes(content)


def _quoted(flag: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", flag) + '"'
