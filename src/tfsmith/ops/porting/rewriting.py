"""Applies the rules to one file: what to edit, and which lines need a person."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tfsmith.cxx import conditions
from tfsmith.ops.build.source_tree import SourceFile
from tfsmith.ops.porting import patterns
from tfsmith.ops.porting.patterns import Edit, Pattern, Span
from tfsmith.ops.porting.scopes import UNKNOWN, Code, Scope
from tfsmith.releases.api_changes import ApiChange

_VIEWS = ("StringPiece", "string_view", "std::string_view")


class Rewrite(msgspec.Struct, frozen=True):
    """One use of an old form, which begins at the offset `at`."""

    change: ApiChange
    at: int
    edits: tuple[Edit, ...]


class Blocker(msgspec.Struct, frozen=True, order=True):
    """A line that uses something which is gone, and which tfsmith cannot replace by itself.

    It is `certain` unless it is under an #if that only the compiler can decide.
    """

    file: Path
    line: int
    api: str
    instead: str
    certain: bool

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.api}. Instead, use {self.instead}."


class Regions:
    """Says for each offset of a file whether it is compiled, as far as the known macros decide."""

    def __init__(self, file: SourceFile, macros: conditions.Macros) -> None:
        branches = conditions.Branches()
        self._starts: list[int] = [0]
        self._states: list[bool | None] = [True]
        self._code = [True]
        macros = {**macros, file.guard: None} if file.guard else macros
        for line in file.directives:
            branches.follow(line.name, line.body, macros)
            # Of a directive, only the replacement text of a #define is code.
            code_start = line.at + len(line.macro) if line.name == "define" else line.end
            for start, code in ((line.start, False), (code_start, True)):
                self._starts.append(start)
                self._states.append(branches.active)
                self._code.append(code)

    def active(self, offset: int) -> bool | None:
        """Return whether the text at an offset is compiled, or None if that is not known."""
        return self._states[bisect_right(self._starts, offset) - 1]

    def is_code(self, offset: int) -> bool:
        """Return whether the text at an offset may be compiled, and is not a directive's own."""
        return (
            self.active(offset) is not False and self._code[bisect_right(self._starts, offset) - 1]
        )


def rewrite(
    code: Code, scope: Scope, regions: Regions, changes: Sequence[ApiChange]
) -> tuple[list[Rewrite], list[Blocker]]:
    """Return the old forms that can be replaced in a file, and those that cannot."""
    rewrites, blockers, done = [], [], set[int]()
    file = code.file

    def matches(change: ApiChange, text: str) -> Iterable[tuple[Pattern, list[Span], int]]:
        pattern = patterns.compiled(text)
        if not all(part in code.names for part in pattern.parts if part.isidentifier()):
            return
        for index in sorted(at for name in pattern.anchors for at in code.places(name)):
            if index not in done and regions.is_code(code.tokens[index].start):
                spans = patterns.match(pattern, code.words, index)
                start = _start(change, pattern, spans, code, scope) if spans else None
                if spans and start is not None:
                    done.add(index)
                    yield pattern, spans, start

    for change in changes:
        for old, new in change.rewrite:
            for pattern, spans, start in matches(change, old):
                edits = list(patterns.edits(pattern, new, spans, code.tokens, file.text))
                # The new form names its own namespace, or is a method of an argument.
                if new.startswith(("::", "std::", "(")):
                    edits += patterns.replacing(code.tokens[start : spans[0][0]], "", file.text)
                at = code.tokens[spans[pattern.anchor][0]].start
                rewrites.append(Rewrite(change, at, tuple(edits)))
        for old in change.blocks:
            for pattern, spans, _ in matches(change, old):
                at = code.tokens[spans[pattern.anchor][0]].start
                line, certain = file.line(at), bool(regions.active(at))
                blockers.append(Blocker(file.path, line, change.name, change.instead, certain))
    return rewrites, blockers


def applied(text: str, edits: Iterable[Edit]) -> str:
    """Return a text with edits made. An edit inside text that another one removes is dropped."""
    pieces, done = [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        if edit.start >= done:
            pieces += [text[done : edit.start], edit.text]
            done = edit.end
    return "".join([*pieces, text[done:]])


def _start(
    change: ApiChange, pattern: Pattern, spans: list[Span], code: Code, scope: Scope
) -> int | None:
    """If a match is a use of TensorFlow's API, return its first token, with any `tensorflow::`."""
    by_part = dict(zip(pattern.parts, spans, strict=True))
    first, anchor = spans[0][0], spans[pattern.anchor][0]
    if change.within:
        return first if set(change.within) & set(code.bases(first)) else None
    if not pattern.anchor:
        return scope.qualifier(code, first)
    if "$view" in by_part and scope.type_of(code, by_part["$view"]) not in _VIEWS:
        return None
    # A method. If the project has one of the same name, only the object's type can tell.
    own = scope.declares(code.words[anchor])
    if not change.types:
        return None if own and "$STRING" not in by_part else first
    found = scope.type_of(code, by_part[patterns.OBJECT])
    unclear = own and (found == UNKNOWN or scope.declares(found))
    return first if found in change.types and not unclear else None
