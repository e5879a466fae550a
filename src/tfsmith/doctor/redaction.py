"""Makes a report fit for a public bug tracker.

A report never holds the environment's variables or the machine's name. What remains is the home
folder in paths, and whatever a failing program chose to print.
"""

import os
import re
from collections.abc import Callable

import msgspec

from tfsmith.doctor.report import DoctorReport

HIDDEN = "***"
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY\b|APIKEY", re.IGNORECASE)
_SHORTEST_SECRET = 8


def redacted(report: DoctorReport) -> object:
    """Return the report as plain values, with `~` for the home folder and secrets hidden."""
    secrets = _secrets()
    home = _home_pattern()

    def clean(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        if home:
            text = home.sub("~", text)
        return _CREDENTIALS.sub(HIDDEN, text)

    return _map_texts(clean, msgspec.to_builtins(report, enc_hook=os.fspath))


def _secrets() -> list[str]:
    values = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    return [value for value in values if len(value) >= _SHORTEST_SECRET]


def _home_pattern() -> re.Pattern[str] | None:
    """Return what matches the home folder, also with its links resolved; None if it is `/`."""
    home = os.path.expanduser("~").rstrip("/\\")
    if not home:
        return None
    spellings = "|".join(map(re.escape, (home, os.path.realpath(home))))
    return re.compile(rf"(?<![\w./-])(?:{spellings})(?![\w.-])")


def _map_texts(change: Callable[[str], str], value: object) -> object:
    if isinstance(value, dict):
        return {key: _map_texts(change, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(change, inner) for inner in value]
    if isinstance(value, str):
        return change(value)
    return value
