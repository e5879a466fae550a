"""Splits C++ text into comments, literals, directives and tokens, without expanding macros."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Names and numbers are matched too, so that the quote in 1'000 or an R at the end of a name does
# not start a literal. The look-ahead lets the search skip most characters at once.
_HIDDEN = re.compile(
    r"""(?=[/\\"'R0-9])(?:
      (?P<blank>//(?:\\\r?\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\\r?\n)
    | (?P<literal>
        (?:(?<!\w)|(?<=\b[uUL])|(?<=\bu8))R"(?P<mark>[^\s()\\]{0,16})\(.*?(?:\)(?P=mark)"|\Z)
      | "(?:\\\r\n|\\.|[^"\\\n])*"
      | '(?:\\.[^'\n]{0,8}|[^'\\\n]{1,4})')
    | (?<!\w)\d\w*(?:'\w+)+
    )""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^\ufeff?[ \t]*#[ \t]*(\w*)[ \t]*([^\r\n]*)", re.MULTILINE)
_TOKEN = re.compile(r'\w+|"+|::|->|&&|\|\||##|[=!]=|\S')


class Token(NamedTuple):
    """A token and its offsets. A string or character literal has only quotes for its text."""

    text: str
    start: int
    end: int


class Directive(NamedTuple):
    """A preprocessor line. `body` is what follows its name, and begins at the offset `at`."""

    name: str
    body: str
    start: int
    at: int
    end: int

    @property
    def macro(self) -> str:
        """The name that a #define or an #undef is about."""
        return re.split(r"\W", self.body, maxsplit=1)[0]


def mask(text: str) -> str:
    """Return a text of the same length, with spaces for comments and quotes for literals.

    Each line break that is left ends a line for the preprocessor.
    """

    def hide(match: re.Match[str]) -> str:
        if match["blank"]:
            return " " * len(match[0])
        if match["literal"]:
            return '"' * len(match[0])
        return match[0]

    # A compiler also ends a line at a lone carriage return.
    return _HIDDEN.sub(hide, re.sub(r"\r(?!\n)", "\n", text))


def without_comments(text: str) -> str:
    """Return a text with one space for each comment."""

    def hide(match: re.Match[str]) -> str:
        if match["blank"]:
            return " "
        return match[0]

    return _HIDDEN.sub(hide, text)


def directives(masked: str) -> list[Directive]:
    """Return the preprocessor lines of a masked text."""
    return [
        Directive(match[1], match[2].rstrip(), match.start(), match.start(2), match.end())
        for match in _DIRECTIVE.finditer(masked)
    ]


def tokens(masked: str) -> list[Token]:
    """Return the tokens of a masked text. `<` and `>` always stand alone."""
    return [Token(match[0], *match.span()) for match in _TOKEN.finditer(masked)]


def word_at(words: Sequence[str], index: int) -> str:
    """Return one token's text, or "" for an index before the first token or after the last."""
    if 0 <= index < len(words):
        return words[index]
    return ""
