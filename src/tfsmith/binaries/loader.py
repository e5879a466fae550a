"""Predicts what glibc's dynamic loader does, by the search order of ld.so(8)."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from tfsmith import process
from tfsmith.binaries import elf
from tfsmith.binaries.elf import Elf, Import, Need
from tfsmith.problems import TfsmithError


class Faults(msgspec.Struct, frozen=True):
    """Why a library would not load. The first of each tuple is the library that asks."""

    libraries: tuple[tuple[Elf, str], ...]
    versions: tuple[tuple[Elf, Need, Elf], ...]
    symbols: tuple[tuple[Elf, Import], ...]


class Process:
    """A simulated process: `program` has started, and `open` adds libraries to it."""

    def __init__(self, program: Path | None, machine: str) -> None:
        self.machine = machine
        self.loaded: dict[str, Elf] = {}
        self._by_file: dict[str, Elf] = {}
        self._askers: dict[Elf, tuple[Elf, ...]] = {}
        self._globals: list[Elf] = []
        self._program: tuple[Elf, ...] = ()
        if program and (started := self._candidate(program)):
            self._program = (started,)
        names = re.findall(r"[^\s:]+", os.environ.get("LD_PRELOAD", ""))
        preloaded = [self._find(name, self._program) for name in names]
        for root in (*self._program, *filter(None, preloaded)):
            scope, _ = self.open(root)
            self._globals += scope

    def open(self, library: Elf) -> tuple[list[Elf], list[tuple[Elf, str]]]:
        """Add a library. Returns it with all that it needs, and the needs that are not found."""
        scope = [self._add(library, self._program)]
        missing = []
        for asker in scope:  # The list grows while it is read.
            for name in asker.needed:
                found = self._find(name, (asker, *self._askers[asker]))
                if not found:
                    missing.append((asker, name))
                elif found not in scope:
                    scope.append(found)
        return scope, missing

    def faults(self, library: Elf) -> Faults:
        """Return what would stop `dlopen(library, RTLD_NOW | RTLD_LOCAL)`."""
        before = set(self._askers)
        scope, missing = self.open(library)
        new = [one for one in scope if one not in before]
        return Faults(
            libraries=tuple((asker, name) for asker, name in missing if asker in new),
            versions=tuple(self._missing_versions(new)),
            symbols=tuple(_undefined_symbols(new, [*scope, *self._globals])),
        )

    def _missing_versions(self, askers: Sequence[Elf]) -> Iterator[tuple[Elf, Need, Elf]]:
        for asker in askers:
            for need in asker.version_needs:
                provider = self.loaded.get(need.file)
                # One that has no versions at all draws only a warning.
                if not provider or not provider.versions:
                    continue
                if need.version not in provider.versions and not need.weak:
                    yield asker, need, provider

    def _add(self, library: Elf, askers: tuple[Elf, ...]) -> Elf:
        library = self._by_file.setdefault(os.path.realpath(library.path), library)
        self._askers.setdefault(library, askers)
        if library.soname:
            self.loaded.setdefault(library.soname, library)
        return library

    def _find(self, name: str, askers: tuple[Elf, ...]) -> Elf | None:
        if name not in self.loaded:
            found = next(filter(None, map(self._candidate, self._places(name, askers))), None)
            if found:
                self.loaded[name] = self._add(found, askers)
        return self.loaded.get(name)

    def _places(self, name: str, askers: Sequence[Elf]) -> Iterator[Path]:
        """Yield the paths that the loader tries for a name, in order."""
        if "/" in name:
            if askers:
                yield from _expand([name], askers[0])
            else:
                yield Path(name)
            return
        for folder in _search_folders(askers):
            yield folder / name
        for known, path in self._system_cache:
            if known == name:
                yield Path(path)
        for default in (f"lib/{self.machine}-linux-gnu", "lib64", "lib"):
            yield Path("/", default, name)
            yield Path("/usr", default, name)

    @cached_property
    def _system_cache(self) -> list[tuple[str, str]]:
        return system_libraries()

    def _candidate(self, path: Path) -> Elf | None:
        """Return the library at a path, unless the loader would pass over it."""
        try:
            if not path.is_file():
                return None
            found = elf.read(path)
        except (TfsmithError, OSError):
            return None
        if found.machine != self.machine:
            return None
        return found


def system_libraries(timeout: float = 10) -> list[tuple[str, str]]:
    """Return the name and path of each library in the loader's cache; none if it has no cache."""
    ldconfig = shutil.which("ldconfig", path=os.pathsep.join(["/sbin", "/usr/sbin", os.defpath]))
    if not ldconfig:
        return []
    listing = process.probe([ldconfig, "-p"], timeout=timeout) or ""
    return re.findall(r"^\t(\S+) \(.*\) => (.+)$", listing, re.MULTILINE)


def _undefined_symbols(
    askers: Sequence[Elf], providers: Sequence[Elf]
) -> Iterator[tuple[Elf, Import]]:
    for asker in askers:
        for wanted in asker.imports:
            if wanted.weak:
                continue
            if not any(provider.defines(wanted.name, wanted.version) for provider in providers):
                yield asker, wanted


def _search_folders(askers: Sequence[Elf]) -> list[Path]:
    """Return the folders that come before the system's: RPATH, LD_LIBRARY_PATH, then RUNPATH.

    `askers` are the library that needs a name, then the one that needed that library, and so on.
    """
    folders: list[Path] = []
    if askers and not askers[0].runpath:
        for asker in askers:
            if not asker.runpath:
                folders += _expand(asker.rpath, asker)
    if variable := os.environ.get("LD_LIBRARY_PATH"):
        folders += map(Path, re.split("[:;]", variable))
    if askers:
        folders += _expand(askers[0].runpath, askers[0])
    return folders


def _expand(folders: Sequence[str], owner: Elf) -> list[Path]:
    origin = str(owner.path.absolute().parent)
    return [Path(re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: origin, text)) for text in folders]
