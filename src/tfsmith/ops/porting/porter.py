"""Finds everything that a project's sources need in order to compile for one release."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tfsmith.cxx import conditions
from tfsmith.ops.build.source_tree import Include, SourceFile, SourceTree
from tfsmith.ops.porting import rewriting
from tfsmith.ops.porting.headers import VERSION_HEADER, Headers
from tfsmith.ops.porting.patterns import Edit
from tfsmith.ops.porting.rewriting import Blocker, Regions, Rewrite
from tfsmith.ops.porting.scopes import Code, Scope
from tfsmith.releases import api_changes

TENSORFLOW = ("tensorflow/", "tsl/", "xla/", "third_party/eigen3/")
MOVED_HEADERS = "moved headers"
NO_SUCCESSOR = "another header, or remove this line if nothing from it is needed"


class FilePort(msgspec.Struct, frozen=True):
    """What one file needs.

    `moved` pairs an include with the header's new name, and `missing` has the includes that have
    none. `added` lists further headers, each with the include to put it after, if there is one.
    """

    file: SourceFile
    rewrites: Sequence[Rewrite]
    blockers: Sequence[Blocker]
    moved: Sequence[tuple[Include, str]]
    missing: Sequence[Include]
    added: Sequence[tuple[Include | None, str]]

    @property
    def edits(self) -> list[Edit]:
        """The edits of the code, without those of the includes."""
        return [edit for rewrite in self.rewrites for edit in rewrite.edits]

    @property
    def names(self) -> list[str]:
        """The old forms that are replaced, as users are told of them."""
        names = [rewrite.change.name for rewrite in self.rewrites]
        return list(dict.fromkeys([*names, *[MOVED_HEADERS] * bool(self.moved)]))


class Porter:
    """Ports the files of one library. A header that several sources include is ported once."""

    def __init__(self, tree: SourceTree, headers: Headers) -> None:
        self.tree, self.headers = tree, headers
        self.changes = [one for one in api_changes.every() if one.applies_to(headers.version)]
        self._codes: dict[Path, Code] = {}
        self._ports: dict[Path, FilePort] = {}
        self._has: dict[str, bool] = {}

    def port(self, source: Path) -> list[FilePort]:
        """Return what a source and each of its own headers need, the source first.

        The list is empty for a source that includes none of TensorFlow's headers.
        """
        files = self.tree.reached(source)
        included = {one.name for file in files for one in file.includes.values() if not one.own}
        if not any(name.startswith(TENSORFLOW) for name in included):
            return []
        scope = Scope([self._codes.setdefault(file.path, Code(file)) for file in files])
        macros = self._macros(files, VERSION_HEADER in included)
        for code in scope.files:
            if code.file.path not in self._ports:
                self._ports[code.file.path] = self._port_file(code, scope, macros)
        return [self._ports[file.path] for file in files]

    def _macros(self, files: Sequence[SourceFile], has_version: bool) -> conditions.Macros:
        """Return the macros that are sure to have one value in all the files."""
        macros = self.tree.command_macros()
        if has_version or self.headers.missing_macros():
            macros |= self.headers.version_numbers()
        lines = (
            one for file in files for one in file.directives if one.name in ("define", "undef")
        )
        redefined = {line.macro for line in lines}
        return {name: value for name, value in macros.items() if name not in redefined}

    def _port_file(self, code: Code, scope: Scope, macros: conditions.Macros) -> FilePort:
        file, regions = code.file, Regions(code.file, macros)
        rewrites, blockers = rewriting.rewrite(code, scope, regions, self.changes)
        moved, missing = [], []
        for include in self._absent(file, regions):
            if new := self.headers.replacement(include.name):
                moved.append((include, new))
            else:
                missing.append(include)
                line, certain = file.line(include.start), bool(regions.active(include.start))
                blockers.append(Blocker(file.path, line, include.name, NO_SUCCESSOR, certain))
        present = {include.name for include in file.includes.values()} | {new for _, new in moved}
        wanted = [one for one in rewrites if one.change.include not in ("", *present)]
        added = [(_last_include(file, one.at), one.change.include) for one in wanted]
        # A rule that only adds a header has nothing to do where the file has that header.
        rewrites = [one for one in rewrites if one.edits or one in wanted]
        return FilePort(file, rewrites, blockers, moved, missing, list(dict.fromkeys(added)))

    def _absent(self, file: SourceFile, regions: Regions) -> Iterator[Include]:
        for include in file.includes.values():
            name = include.name
            if include.own or not name.startswith(TENSORFLOW):
                continue
            if name not in self._has:
                self._has[name] = self.headers.has(name)
            if not self._has[name] and regions.active(include.start) is not False:
                yield include


def _last_include(file: SourceFile, offset: int) -> Include | None:
    """Return the last include before an offset that is compiled whenever the offset is."""
    latest: list[Include | None] = [None]
    for line in file.directives:
        if line.start > offset:
            break
        if line.name in ("elif", "else", "endif") and len(latest) > 1:
            latest.pop()
        if line.name in ("if", "ifdef", "ifndef", "elif", "else"):
            latest.append(latest[-1])
        elif line in file.includes and not file.in_braces(line.start):
            latest[-1] = file.includes[line]
    return latest[-1]
