"""Judges, from the text alone, whether a name is TensorFlow's and what type an object has."""

import re
from collections.abc import Sequence
from functools import cached_property

from tfsmith.cxx import lexer
from tfsmith.ops.build.source_tree import SourceFile
from tfsmith.ops.porting import patterns

NAMESPACES = ("tensorflow", "tsl")
UNKNOWN = "?"
_OPENS = re.compile(r"namespace\s+(?:::\s*)?(?:tensorflow|tsl)\b")
_ALIAS = re.compile(r"namespace\s+(\w+)\s*=\s*(?:::\s*)?(?:tensorflow|tsl)\s*;")
_NOT_TYPES = patterns.KEYWORDS | {"using", "typename", "namespace", "goto", "sizeof", "operator"}
_DECLARING = ("class", "struct", "union", "enum", "define", "using", "namespace")
_AFTER_NAME = (";", "=", ",", ")", "(", "{", ":", "[")


class Code:
    """The tokens of one file."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file

    @cached_property
    def names(self) -> frozenset[str]:
        """Every word in the file's code."""
        return frozenset(re.findall(r"\w+", self.file.masked))

    @cached_property
    def tokens(self) -> list[lexer.Token]:
        """The tokens, with a `;` at the end of each directive so that no match runs past it."""
        ends = [lexer.Token(";", line.end, line.end) for line in self.file.directives]
        return sorted([*lexer.tokens(self.file.masked), *ends], key=lambda token: token.start)

    @cached_property
    def words(self) -> list[str]:
        """The text of each token."""
        return [token.text for token in self.tokens]

    def places(self, name: str) -> list[int]:
        """Return the index of each token that is this name."""
        return self._places.get(name, []) if name in self.names else []

    def declares(self, name: str) -> bool:
        """Return whether the file defines a type, a function or a macro of this name."""
        return any(self._declares_at(index) for index in self.places(name))

    def declared_type(self, index: int) -> str | None:
        """Return the type, if the name at `index` is being declared there."""
        words, at = self.words, index - 1
        following = words[index + 1 : index + 2]
        if not following or not (following[0] in _AFTER_NAME or following[0].isupper()):
            return None
        while at > 0 and words[at] in ("&", "*", "const"):
            at -= 1
        if at > 0 and words[at] == ">":
            at = (patterns.opener(words, at) or 0) - 1
        if at < 0 or not words[at].isidentifier() or words[at] in _NOT_TYPES:
            return None
        scope = words[at - 2] if at > 1 and words[at - 1] == "::" else ""
        foreign = scope.isidentifier() and scope not in (*NAMESPACES, "tf", "absl", "const")
        return f"{scope}::{words[at]}" if foreign else words[at]

    def bases(self, index: int) -> list[str]:
        """Return the words before the brace that encloses a token, such as a class's bases."""
        depth = 0
        for at in range(index, -1, -1):
            depth += (self.words[at] == "}") - (self.words[at] == "{")
            if depth < 0:
                head = " ".join(self.words[max(0, at - 50) : at])
                return re.split("[;{}]", head)[-1].split()
        return []

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, word in enumerate(self.words):
            places.setdefault(word, []).append(index)
        return places

    def _declares_at(self, index: int) -> bool:
        words = self.words
        before, after = words[index - 1] if index else "", words[index + 1 : index + 2]
        if before in _DECLARING:
            # `class Status;` may only announce TensorFlow's own class.
            return before == "define" or after not in ([";"], ["::"], ["*"], ["&"])
        if after == [";"]:
            statement = " ".join(words[max(0, index - 30) : index]).rpartition(";")[2]
            return "typedef" in statement.split()
        # A macro such as GUARDED_BY(mu) follows a name too, without being declared.
        function = after == ["("] and not words[index].isupper()
        return function and self.declared_type(index) is not None


class Scope:
    """The files of one translation unit."""

    def __init__(self, files: Sequence[Code]) -> None:
        self.files = files
        self._declared: dict[str, bool] = {}

    def declares(self, name: str) -> bool:
        """Return whether the project has a type, a function or a macro of this name."""
        if name not in self._declared:
            self._declared[name] = any(code.declares(name) for code in self.files)
        return self._declared[name]

    def qualifier(self, code: Code, index: int) -> int | None:
        """If the name at `index` is TensorFlow's, return where its `tensorflow::` starts."""
        words, name = code.words, code.words[index]
        before = words[index - 1] if index else ""
        if before in (".", "->", "##", "~") or words[index + 1 : index + 2] == ["##"]:
            return None
        if before == "::":
            if words[index - 2] not in (*NAMESPACES, *self._aliases):
                return None
            if index < 3 or words[index - 3] != "::":
                return index - 2
            outer = words[index - 4] if index > 3 else ""
            nested = (
                outer.isidentifier() and code.tokens[index - 4].end == code.tokens[index - 3].start
            )
            return None if nested else index - 3
        if name.isupper():
            return None if self.declares(name) else index
        # Where the project has the same name, only a file that opens TensorFlow's can mean that.
        files = self.files if not self.declares(name) else [] if code.declares(name) else [code]
        using = re.compile(rf"using\s+(?:::\s*)?\w+\s*::\s*{name}\s*;")
        texts = [one.file.masked for one in files if not one.names.isdisjoint(NAMESPACES)]
        return index if any(_OPENS.search(text) or using.search(text) for text in texts) else None

    def type_of(self, code: Code, span: patterns.Span) -> str:
        """Return the declared type of an object, or the name of the function that returns it."""
        words, last = code.words, span[1] - 1
        if words[last] == ")":
            last = (patterns.opener(words, last) or 0) - 1
            if last >= span[0] and words[last] in ("StringPiece", "tensor_data", "Status"):
                return words[last]
        if last < span[0] or not words[last].isidentifier():
            return UNKNOWN
        # The nearest declaration before it, or else a member's, after it or in another file.
        name = words[last]
        earlier = [(code, index) for index in reversed(code.places(name)) if index < last]
        others = [(one, index) for one in (code, *self.files) for index in one.places(name)]
        types = (one.declared_type(index) for one, index in (*earlier, *others))
        found = next(filter(None, types), "auto")
        return UNKNOWN if found in ("auto", "std::unique_ptr", "std::shared_ptr") else found

    @cached_property
    def _aliases(self) -> set[str]:
        return {name for code in self.files for name in _ALIAS.findall(code.file.masked)}
