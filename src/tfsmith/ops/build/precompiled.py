"""Precompiles TensorFlow's headers, which are most of the work of compiling a classic source.

A build of many sources precompiles the headers that they share, and then drops the result. After a
build of one or two, a background process precompiles theirs into the cache, for the next edit.
"""

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith import cache, process, progress
from tfsmith.cxx import lexer
from tfsmith.ops.build import fingerprint, ninja
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.leading_includes import LeadingIncludes
from tfsmith.ops.project import is_cuda

KIND = "precompiled"
HEADER = "start.h"
KEPT = 4
MOST_SOURCES = 2
"""A build of more sources than this is not taken for an edit."""
SOURCES_PER_JOB = 2.5
"""Precompiling costs about two compiles, so it pays only where each core has more than that."""
NEEDED_BYTES = 4 << 30
_SEARCHED = ("CPATH", "CPLUS_INCLUDE_PATH")
_KERNEL = "tensorflow/core/framework/op_kernel.h"


class Header(msgspec.Struct, frozen=True):
    """A precompiled header, and the files that it stands for, once those are known."""

    folder: Path
    inputs: tuple[str, ...] = ()

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that make a compiler use it."""
        return "-include", str(self.folder / HEADER)


class Shared(msgspec.Struct, frozen=True):
    """A header for one build: the job that makes it, and each source's macros that precede it."""

    header: Header
    job: ninja.Job
    macros: dict[Path, frozenset[str]]


class _Recipe(msgspec.Struct, frozen=True):
    name: str
    text: str
    argv: tuple[str, ...]
    driver: str
    suffix: str

    def job(self, folder: Path) -> ninja.Job:
        header, output = folder / HEADER, folder / (HEADER + self.suffix)
        folder.mkdir(parents=True, exist_ok=True)
        header.write_text(self.text, encoding="utf-8")
        argv = (*self.argv, "-x", "c++-header", str(header), "-o", str(output))
        return ninja.Job("TensorFlow's headers", output, argv)


def suits(commands: Commands, source: Path) -> bool:
    """Return whether a source can be compiled with a precompiled header."""
    # Such a flag can name a file of the project's, which only the project's fingerprint watches.
    local = re.compile(r"-(I[^/]|I$|include|imacros|iquote)|@")
    return (
        bool(commands.host.precompiled_suffix)
        and not (commands.settings.portable or is_cuda(source) or source.suffix == ".c")
        and not any(map(local.match, commands.host.header_command()))
    )


def find(commands: Commands, leading: LeadingIncludes) -> Header | None:
    """Return the header that the cache has for a source, if one is ready and still right."""
    header = _cached(_recipe(commands, leading.switches, list(leading.headers)))
    macros = frozenset().union(*leading.headers.values())
    return header if header and not mentioned(macros, header.inputs) else None


def share(commands: Commands, leading: Mapping[Path, LeadingIncludes], jobs: int) -> list[Shared]:
    """Return a header for each group of sources that is large enough to gain by one."""
    groups = defaultdict[object, list[Path]](list)
    for source, includes in leading.items():
        if any(name.startswith("tensorflow/core/framework/") for name in includes.headers):
            groups[includes.switches, _KERNEL in includes.headers].append(source)
    found = []
    for group in groups.values():
        first = leading[group[0]]
        names = [name for name in first.headers if all(name in leading[s].headers for s in group)]
        recipe = _recipe(commands, first.switches, names)
        if recipe and len(group) > SOURCES_PER_JOB * jobs and _has_room(commands):
            folder = commands.folder / KIND / recipe.name
            macros = {
                source: frozenset().union(*(leading[source].headers[name] for name in names))
                for source in group
            }
            found.append(Shared(Header(folder), recipe.job(folder), macros))
    return found


def mentioned(macros: frozenset[str], files: Iterable[str]) -> set[str]:
    """Return the macros that some headers use. A source that defines one must read them itself."""
    found: set[str] = set()
    for file in files if macros else ():
        data = Path(file).read_bytes()
        for macro in macros - found:
            # The plain search is many times faster, and nearly always settles it.
            if macro.encode() in data:
                code = lexer.mask(data.decode(errors="replace"))
                found.update(re.findall(rf"\b{macro}\b", code)[:1])
    return found


def start(commands: Commands, compiled: Sequence[LeadingIncludes]) -> None:
    """Start precompiling for the sources just compiled, if they look like work in progress."""
    if len(compiled) > MOST_SOURCES or sys.platform == "win32" or not _has_room(commands):
        return
    recipes = {_recipe(commands, one.switches, list(one.headers)) for one in compiled}
    if wanted := [recipe for recipe in recipes if recipe and not _cached(recipe)]:
        progress.note("Precompiling its headers in the background, so that an edit builds faster.")
        worker = [sys.executable, "-m", __name__, msgspec.json.encode(wanted).decode()]
        # The shell ends at once, and leaves a worker that nobody has to wait for.
        process.run(["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *worker], cwd=cache.root())


def _has_room(commands: Commands) -> bool:
    return shutil.disk_usage(commands.folder).free >= NEEDED_BYTES


def _recipe(commands: Commands, switches: Sequence[str], names: Sequence[str]) -> _Recipe | None:
    if not any(name.startswith("tensorflow/") for name in names):
        return None
    host = commands.host
    text = "".join(f"{line}\n" for line in (*switches, *(f"#include <{name}>" for name in names)))
    argv = (*host.header_command(), *host.build_only_flags)
    key = cache.key(text, argv, host.cxx.version, [os.environ.get(one) for one in _SEARCHED])
    name = f"tf{commands.settings.installation.version}-{key}"
    return _Recipe(name, text, argv, str(host.cxx.driver), host.precompiled_suffix or "")


def _cached(recipe: _Recipe | None) -> Header | None:
    if not recipe or not cache.ready(KIND, recipe.name):
        return None
    folder = cache.obtain(KIND, recipe.name, lambda _: None)
    record = fingerprint.read(folder)
    record.forget_changes()
    inputs = tuple(file for file in record.outside if file != recipe.driver)
    return Header(folder, inputs) if inputs else None


def _make(recipe: _Recipe) -> None:
    def make(folder: Path) -> None:
        job = recipe.job(folder)
        (work := folder / "work").mkdir()
        result = ninja.run([job], work, folder, 1)[job]
        process.Finished(int(result.inputs is None), result.output).check("precompiling")
        inputs = [one for one in result.inputs or () if one != str(folder / HEADER)]
        record = fingerprint.Fingerprint()
        record.enter(HEADER, [], [recipe.driver, *inputs], 0)
        record.save(folder)

    with cache.idle(KIND, recipe.name) as free:
        if not free:
            return
    cache.evict(KIND, recipe.name)
    cache.obtain(KIND, recipe.name, make)
    entries = sorted((used, name) for kind, name, used in cache.last_uses() if kind == KIND)
    for _, name in entries[:-KEPT]:
        cache.evict(KIND, name)


if __name__ == "__main__":
    os.nice(19)
    for one in msgspec.json.decode(sys.argv[1], type=list[_Recipe]):
        _make(one)
