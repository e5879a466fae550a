"""Evaluates the condition of an #if, as far as the macros that are known decide it."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

Macros = Mapping[str, str | None]
"""The value of each known macro. None says that the macro is known not to be defined."""

MAX_WORDS = 400
OPENS_BRANCH = ("if", "ifdef", "ifndef", "elif", "else")
CLOSES_BRANCH = ("elif", "else", "endif")
_WORD = re.compile(r"\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_NUMBER = re.compile(r"(0|[1-9]\d{0,19})[uUlL]*")
# Each operator's precedence, and its function.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "||": (1, lambda left, right: bool(left or right)),
    "&&": (2, lambda left, right: bool(left and right)),
    "==": (3, operator.eq),
    "!=": (3, operator.ne),
    "<": (4, operator.lt),
    "<=": (4, operator.le),
    ">": (4, operator.gt),
    ">=": (4, operator.ge),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
}


def evaluate(condition: str, macros: Macros) -> bool | None:
    """Return whether a condition holds, or None if that depends on something unknown."""
    words = _WORD.findall(condition)
    if len(words) > MAX_WORDS:
        return None
    words.reverse()  # so that pop() gives the next word
    try:
        value = _expression(words, macros, 0)
    except (IndexError, ValueError):
        return None
    if words or value is None:
        return None
    return bool(value)


class _Branch(NamedTuple):
    """The current branch of one #if. In both fields, None means unknown."""

    active: bool | None
    this_or_earlier_taken: bool | None


class Branches:
    """Follows the #if lines of one file, to say whether the current line is compiled."""

    def __init__(self) -> None:
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool | None:
        """Whether the current line is compiled, or None if that is not known."""
        return _all(*(branch.active for branch in self._open))

    def follow(self, name: str, body: str, macros: Macros) -> bool:
        """Read a directive. Return whether it was a conditional one, such as #if or #endif."""
        earlier_taken: bool | None = False
        if name in CLOSES_BRANCH and self._open:
            earlier_taken = self._open.pop().this_or_earlier_taken
        if name in OPENS_BRANCH:
            holds = evaluate(_condition(name, body), macros)
            active = _all(holds, _not(earlier_taken))
            self._open.append(_Branch(active, _any(holds, earlier_taken)))
        return name in OPENS_BRANCH or name in CLOSES_BRANCH


def _condition(directive: str, body: str) -> str:
    """Return a directive's condition as it would be written after #if."""
    if directive == "ifdef":
        return f"defined {body}"
    if directive == "ifndef":
        return f"!defined {body}"
    if directive == "else":
        return "1"
    return body


# In these three, None is an unknown value. A known value can still decide the result.


def _all(*values: int | None) -> bool | None:
    if 0 in values:
        return False
    if None in values:
        return None
    return True


def _any(*values: int | None) -> bool | None:
    if any(values):
        return True
    if None in values:
        return None
    return False


def _not(value: int | None) -> bool | None:
    if value is None:
        return None
    return not value


def _expression(words: list[str], macros: Macros, outer_precedence: int) -> int | None:
    left = _operand(words, macros)
    while words and words[-1] in _BINARY:
        precedence, _ = _BINARY[words[-1]]
        if precedence <= outer_precedence:
            break
        sign = words.pop()
        right = _expression(words, macros, precedence)
        left = _combine(left, sign, right)
    return left


def _combine(left: int | None, sign: str, right: int | None) -> int | None:
    if left is not None and right is not None:
        _, apply = _BINARY[sign]
        return apply(left, right)
    if sign == "&&":
        return _all(left, right)
    if sign == "||":
        return _any(left, right)
    return None


def _operand(words: list[str], macros: Macros) -> int | None:
    word = words.pop()
    if word == "(":
        value = _expression(words, macros, 0)
        _expect(words, ")")
        return value
    if word == "!":
        return _not(_operand(words, macros))
    if word == "defined":
        return _defined(words, macros)
    return _value(word, macros)


def _defined(words: list[str], macros: Macros) -> bool | None:
    name = words.pop()
    if name == "(":
        name = words.pop()
        _expect(words, ")")
    if name not in macros:
        return None
    return macros[name] is not None


def _value(word: str, macros: Macros) -> int | None:
    """Return the value of a number or of a macro."""
    if not word[0].isalnum() and word[0] != "_":
        raise ValueError(word)
    text = macros.get(word, word)
    if text is None:  # an undefined macro counts as zero
        return 0
    if number := _NUMBER.fullmatch(text):
        return int(number[1])
    return None


def _expect(words: list[str], word: str) -> None:
    if words.pop() != word:
        raise ValueError(word)
