"""Evaluates the condition of an #if, as far as the macros that are known decide it."""

import operator
import re
from collections.abc import Callable, Mapping

Macros = Mapping[str, str | None]
"""The value of each known macro. None says that the macro is known not to be defined."""

MAX_WORDS = 400
_WORD = re.compile(r"\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_NUMBER = re.compile(r"(0|[1-9]\d{0,19})[uUlL]*")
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
    words = _WORD.findall(condition)[::-1]
    if len(words) > MAX_WORDS:
        return None
    try:
        value = _expression(words, macros, 0)
    except (IndexError, ValueError):
        return None
    return None if words or value is None else bool(value)


class Branches:
    """Follows the #if lines of one file. `active` says whether the current line is compiled."""

    def __init__(self) -> None:
        self._open: list[tuple[bool | None, bool | None]] = []

    @property
    def active(self) -> bool | None:
        """True or False, or None if that is not known."""
        states = [state for state, _ in self._open]
        return False if False in states else None if None in states else True

    def follow(self, name: str, body: str, macros: Macros) -> bool:
        """Take in a directive. Returns whether it was one of #if, #else, #endif and their like."""
        if name not in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
            return False
        # `earlier` says whether an earlier branch of this #if was taken.
        earlier = self._open.pop()[1] if name[0] == "e" and self._open else False
        if name != "endif":
            forms = {"ifdef": f"defined {body}", "ifndef": f"!defined {body}", "else": "1"}
            holds = evaluate(forms.get(name, body), macros)
            state = False if earlier or holds is False else None if earlier is None else holds
            taken = earlier or holds or (None if None in (earlier, holds) else False)
            self._open.append((state, taken))
        return True


def _expression(words: list[str], macros: Macros, weakest: int) -> int | None:
    left = _operand(words, macros)
    while words and words[-1] in _BINARY and _BINARY[words[-1]][0] > weakest:
        sign = words.pop()
        strength, apply = _BINARY[sign]
        right = _expression(words, macros, strength)
        if left is not None and right is not None:
            left = apply(left, right)
        elif sign == "&&" and 0 in (left, right):
            left = 0
        else:
            left = 1 if sign == "||" and (left or right) else None
    return left


def _operand(words: list[str], macros: Macros) -> int | None:
    word = words.pop()
    if word == "(":
        value = _expression(words, macros, 0)
        _expect(words, ")")
        return value
    if word == "!":
        value = _operand(words, macros)
        return None if value is None else not value
    if word == "defined":
        if (name := words.pop()) == "(":
            name = words.pop()
            _expect(words, ")")
        return macros[name] is not None if name in macros else None
    if not word[0].isalnum() and word[0] != "_":
        raise ValueError(word)
    text = macros.get(word, word)
    number = _NUMBER.fullmatch("0" if text is None else text)
    return int(number[1]) if number else None


def _expect(words: list[str], word: str) -> None:
    if words.pop() != word:
        raise ValueError(word)
