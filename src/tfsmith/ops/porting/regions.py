"""Says which parts of a file are compiled, as far as the known macros decide."""

from bisect import bisect_right
from typing import NamedTuple

from tfsmith.cxx import conditions
from tfsmith.ops.build.source_tree import SourceFile


class _Region(NamedTuple):
    active: bool | None
    in_directive: bool


class Regions:
    """One file, divided at its directives."""

    def __init__(self, file: SourceFile, macros: conditions.Macros) -> None:
        if file.guard:
            macros = {**macros, file.guard: None}
        self._starts = [0]
        self._regions = [_Region(active=True, in_directive=False)]
        branches = conditions.Branches()
        for line in file.directives:
            branches.follow(line.name, line.body, macros)
            code_start = line.end
            if line.name == "define":  # its replacement text is code
                code_start = line.at + len(line.macro)
            self._add(line.start, _Region(branches.active, in_directive=True))
            self._add(code_start, _Region(branches.active, in_directive=False))

    def active(self, offset: int) -> bool | None:
        """Return whether the text at an offset is compiled, or None if that is not known."""
        return self._at(offset).active

    def is_code(self, offset: int) -> bool:
        """Return whether the text at an offset may be compiled, and is not part of a directive."""
        region = self._at(offset)
        return region.active is not False and not region.in_directive

    def _add(self, start: int, region: _Region) -> None:
        self._starts.append(start)
        self._regions.append(region)

    def _at(self, offset: int) -> _Region:
        return self._regions[bisect_right(self._starts, offset) - 1]
