"""Compiles sources into object files, through their ported copies and precompiled headers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tfsmith import disk
from tfsmith.ops.build import leading_includes, messages, ninja, precompiled
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.leading_includes import LeadingIncludes
from tfsmith.ops.build.precompiled import Header, Shared
from tfsmith.ops.build.source_tree import SourceTree
from tfsmith.ops.porting import copies
from tfsmith.ops.porting.headers import Headers
from tfsmith.ops.porting.porter import FilePort, Porter

PORTED = "ported"


class Unit(msgspec.Struct, frozen=True):
    """One source, how it is compiled, and what came of that.

    `ports` says what the source and its headers need, and `copies` has the files that are compiled
    in their place. `inputs` are the files that the compiler read; it is None after a failure.
    """

    source: Path
    ports: Sequence[FilePort] = ()
    copies: dict[Path, Path] = {}
    leading: LeadingIncludes | None = None
    header: Header | None = None
    output: str = ""
    inputs: list[str] | None = None

    @property
    def ported(self) -> list[str]:
        """The old forms that were replaced."""
        return list(dict.fromkeys(name for port in self.ports for name in port.names))


def prepare(commands: Commands, sources: Sequence[Path], folder: Path) -> list[Unit]:
    """Read the sources, and write the ported copies that they need into a folder."""
    settings = commands.settings
    if settings.portable:
        return [Unit(source) for source in sources]
    unset = ["-UGOOGLE_CUDA", "-UTENSORFLOW_USE_ROCM"]
    flags = [*unset, *commands.host.cxx.argv[1:], *settings.macros, *settings.user_flags]
    tree, headers = SourceTree(settings.project, flags), Headers.of(settings.installation)
    porter, units = Porter(tree, headers), []
    for source in sources:
        ports = porter.port(source) if settings.options.port else []
        suits = precompiled.suits(commands, source)
        leading = leading_includes.of(source, tree, headers) if suits else None
        units.append(Unit(source, ports, copies.write(ports, folder), leading))
    return units


def compile(commands: Commands, sources: Sequence[Path]) -> list[Unit]:
    """Compile every source, also after one has failed."""
    jobs = commands.settings.options.jobs or (ninja.default_parallelism() if sources[1:] else 1)
    units = [
        replace(unit, header=precompiled.find(commands, unit.leading)) if unit.leading else unit
        for unit in prepare(commands, sources, commands.folder / PORTED)
    ]
    try:
        units = _with_shared_headers(commands, units, jobs)
    finally:
        disk.remove_tree(commands.folder / precompiled.KIND)

    def without_header(unit: Unit) -> Unit | None:
        # The header came before code of the project's, and so may have clashed with its names.
        early = unit.header and unit.leading and not unit.leading.exact
        return replace(unit, header=None) if early else None

    def without_porting(unit: Unit) -> Unit | None:
        # A name may have been taken for TensorFlow's, and really be another library's.
        edited = {
            f"{port.file.path}:{port.file.line(rewrite.at)}"
            for port in unit.ports
            for rewrite in port.rewrites
        }
        failed = {one.place for one in messages.parse(unit.output) if one.kind == "error"}
        return replace(unit, ports=(), copies={}) if failed and failed <= edited else None

    return _retry(commands, _retry(commands, units, without_header, jobs), without_porting, jobs)


def _with_shared_headers(commands: Commands, units: list[Unit], jobs: int) -> list[Unit]:
    waiting = {unit.source: unit.leading for unit in units if unit.leading and not unit.header}
    groups = precompiled.share(commands, waiting, jobs)
    shared = {source: group for group in groups for source in group.macros}
    # The other cores would idle while the headers are made, so the longest sources start at once.
    longest = sorted(shared, key=lambda source: -source.stat().st_size)
    for source in longest[: max(0, jobs - len(groups) - (len(units) - len(shared)))]:
        del shared[source]
    units = [
        replace(unit, header=shared[unit.source].header) if unit.source in shared else unit
        for unit in units
    ]
    done, made = _run(commands, units, groups, jobs)
    again = set[Path]()
    for group in groups:
        inputs = [file for file in made[group.job].inputs or () if not _inside(file, commands)]
        used = precompiled.mentioned(frozenset().union(*group.macros.values()), inputs)
        for source in (source for source in group.macros if source in shared):
            done[source] = replace(done[source], header=replace(group.header, inputs=tuple(inputs)))
            if not inputs or used & group.macros[source]:
                again.add(source)
    # The precompiled header was not made, or it was made without a macro that it depends on.
    if plain := [replace(unit, header=None) for unit in units if unit.source in again]:
        done |= _run(commands, plain, [], jobs)[0]
    return list(done.values())


def _retry(
    commands: Commands, units: list[Unit], change: Callable[[Unit], Unit | None], jobs: int
) -> list[Unit]:
    """Compile failed sources again in another way. If that does not help the first, stop."""
    changed = [other for unit in units if unit.inputs is None and (other := change(unit))]
    fixed: dict[Path, Unit] = {}
    for batch in (changed[:1], changed[1:]):
        # A shared header is gone by now, and the compiler would not find even its text.
        batch = [one if _is_kept(one.header) else replace(one, header=None) for one in batch]
        tried = _run(commands, batch, [], jobs)[0] if batch else {}
        fixed |= {source: unit for source, unit in tried.items() if unit.inputs is not None}
        if not fixed:
            break
    return [fixed.get(unit.source, unit) for unit in units]


def _run(
    commands: Commands, units: Sequence[Unit], groups: Sequence[Shared], parallel: int
) -> tuple[dict[Path, Unit], dict[ninja.Job, ninja.JobResult]]:
    makers = {group.header: group.job.output for group in groups}
    jobs = []
    for unit in units:
        source, compiler = unit.source, commands.compiler(unit.source)
        argv = [*commands.compile(source, unit.copies.get(source)), *compiler.build_only_flags]
        argv += unit.header.flags if unit.header else ()
        after = makers.get(unit.header) if unit.header else None
        output = commands.object(source)
        jobs.append(ninja.Job(source.name, output, tuple(argv), compiler.header_report, after))
    every = [*(group.job for group in groups), *jobs]
    results = ninja.run(every, commands.folder, commands.settings.project.root, parallel)
    done = {
        unit.source: replace(unit, output=results[job].output, inputs=results[job].inputs)
        for unit, job in zip(units, jobs, strict=True)
    }
    return done, results


def files_read(unit: Unit, commands: Commands) -> list[str]:
    """Return the files behind a unit's object, with the originals in place of generated files."""
    header = unit.header
    files = [*map(str, unit.copies), *(header.inputs if header else ()), *(unit.inputs or ())]
    kept = (file for file in files if not (header and file.startswith(str(header.folder))))
    return list(dict.fromkeys(file for file in kept if not _inside(file, commands)))


def _inside(file: str, commands: Commands) -> bool:
    return file.startswith(str(commands.folder))


def _is_kept(header: Header | None) -> bool:
    return bool(header and header.folder.is_dir())
