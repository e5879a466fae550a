"""The errors that clients get."""

import reprlib
from collections.abc import Iterable
from itertools import islice

from tfsmith.runtime.capi import Code, StatusError

MAX_NAMES = 50


class _ShortRepr(reprlib.Repr):
    def repr_bytes(self, value: bytes, level: int) -> str:
        return self.repr_str(value[: 2 * self.maxstring].decode(errors="replace"), level)


_short = _ShortRepr()
_short.maxstring = 120
_short.maxlevel = 2


def quoted(value: object) -> str:
    """Return part of a request, cut short enough to send back."""
    return _short.repr(value)


def listed(names: Iterable[str]) -> str:
    """Return names for a message."""
    return ", ".join(map(quoted, islice(names, MAX_NAMES))) or "none"


def invalid(message: str) -> StatusError:
    """Return the error for a request that can never succeed."""
    return StatusError(Code.INVALID_ARGUMENT, message)


def invalid_input(name: str, fault: object) -> StatusError:
    """Return the error for one input. `fault` is the rest of the sentence, after its name."""
    return invalid(f"input {quoted(name)} {fault}")


def overloaded(what: str) -> StatusError:
    """Return the error for a full queue, with the code that TensorFlow Serving gives it."""
    return StatusError(Code.UNAVAILABLE, f"{what}; try again later")
