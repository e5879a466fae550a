"""Finds the Debian mirror that the host's apt uses."""

import re
from functools import cache
from pathlib import Path

DEFAULT = "https://deb.debian.org/debian"
APT = Path("/etc/apt")

_ONE_LINE = re.compile(r"^\s*deb(?:-src)?\s+(?:\[[^]]*\]\s*)?(https?://\S+)\s+(\S+)", re.MULTILINE)
_SUITES = {
    *("buster", "bullseye", "bookworm", "trixie", "forky", "duke", "sid"),
    *("oldoldstable", "oldstable", "stable", "testing", "unstable"),
}


@cache
def configured(apt: Path = APT) -> tuple[str, ...]:
    """Return Debian's own archives among apt's sources, then the default one."""
    found: list[tuple[str, str]] = []
    for file in [apt / "sources.list", *sorted(apt.glob("sources.list.d/*"))]:
        if file.suffix in (".list", ".sources") and file.is_file():
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            found += _ONE_LINE.findall(text) if file.suffix == ".list" else _stanzas(text)
    # Vendors use Debian's suite names too, but under a path of their own.
    urls = [url.rstrip("/") for url, suite in found if suite in _SUITES]
    own = [url for url in urls if url.endswith("/debian") and not url.endswith("/linux/debian")]
    return tuple(dict.fromkeys([*own, DEFAULT]))


def _stanzas(text: str) -> list[tuple[str, str]]:
    found = []
    for stanza in re.split(r"\n\s*\n", text):
        pairs = re.findall(r"^([\w-]+):(.*(?:\n[ \t].*)*)", stanza, re.MULTILINE)
        fields = {name.lower(): value.split() for name, value in pairs}
        if fields.get("enabled") != ["no"]:
            urls = [url for url in fields.get("uris", []) if url.startswith("http")]
            found += [(url, suite) for url in urls for suite in fields.get("suites", [])]
    return found
