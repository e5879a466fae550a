"""Does the work of a build: chooses the tools, compiles what has changed, links, and checks."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tfsmith import cache, disk, process, progress
from tfsmith.installs import Installation
from tfsmith.ops import names
from tfsmith.ops.build import fingerprint, linking, messages, ninja, objects, precompiled
from tfsmith.ops.build.commands import Commands
from tfsmith.ops.build.fingerprint import Fingerprint, Result
from tfsmith.ops.build.objects import Unit
from tfsmith.ops.build.options import CudaTools, Invocation, OpBuildRequest
from tfsmith.ops.build.ownership import Ownership
from tfsmith.ops.check import checker
from tfsmith.ops.porting import report
from tfsmith.ops.project import is_cuda
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.toolchain import cxx, nvcc

KEPT_LIBRARIES = 4
"""Another process may be about to load the library that it was given a moment ago."""
# An upgrade of tfsmith can change the flags or the porting, which these files decide.
_OWN_FILES = (
    "ops/build/compilers/*.py",
    "ops/flags.py",
    "ops/porting/*.py",
    "releases/*_changes.toml",
)


def update(
    request: OpBuildRequest, folder: Path, record: Fingerprint, built: Result | None
) -> tuple[Result, tuple[str, ...]]:
    """Return a checked library, and the warnings about the user's code. Raises TfsmithError.

    A library that is already `built` only has to pass the check in this installation.
    """
    try:
        if built:
            verify(folder / built.library, request.installation)
            return built, ()
        work = folder / (record.work or f"work-{os.urandom(4).hex()}")
        return run(plan(request, work, provisioned=record.provisioned), record)
    except TfsmithError as error:
        # For example, a new system's gcc with the libstdc++ of an older conda environment.
        too_new = error.diagnoses[0].id == "libstdcxx-too-old"
        if not too_new or record.provisioned or request.options.compiler:
            raise
    progress.note("The compiler is newer than this Python's libstdc++, so an older one is used.")
    record.provisioned, record.uses = True, {}
    return update(request, folder, record, None)


def plan(request: OpBuildRequest, work: Path, *, provisioned: bool = False) -> Commands:
    """Return the commands of a request, installing the tools that this machine lacks."""
    project, installation, options, portable = msgspec.structs.astuple(request)
    toolkit = None
    if any(map(is_cuda, project.sources)):
        toolkit = nvcc.choose_for(None if portable else installation, options.cuda_archs)
    cuda = toolkit.version if toolkit else None
    if portable:
        needs = cxx.Needs(installation.version, 17, libstdcxx=False, cuda=cuda)
    else:
        needs = cxx.needs_of(installation, cuda)
    compiler = (
        cxx.provision(cxx.gcc_for(needs)) if provisioned else cxx.choose(needs, options.compiler)
    )
    return Commands.of(request, compiler, toolkit, work)


def dry_run(request: OpBuildRequest) -> list[list[str]]:
    """Return commands that build a request in the project's folder. Copies go into the cache."""
    commands, project = plan(request, Path()), request.project
    name = f"{project.name[:40]}-{cache.key(request)}"
    with cache.workspace(objects.PORTED, name) as folder:
        units = objects.prepare(commands, project.sources, folder)
    return [*(commands.compile(u.source, u.copies.get(u.source)) for u in units), commands.link()]


def run(commands: Commands, record: Fingerprint) -> tuple[Result, tuple[str, ...]]:
    """Compile what has changed, link, and check."""
    work, settings = commands.folder, commands.settings
    sources = settings.project.sources
    for other in work.parent.glob("work-*"):
        if other != work:
            disk.remove_tree(other)
    work.mkdir(exist_ok=True)
    stale = [
        one for one in sources if not (str(one) in record.uses and commands.object(one).is_file())
    ]
    record.work = record.result = None
    record.save(work.parent)
    try:
        units = _compile(commands, stale, record) if stale else []
        linking.run(commands, record)
        verify(commands.library, settings.installation)
    except (TfsmithError, KeyboardInterrupt):
        record.work = work.name
        record.save(work.parent)
        raise
    record.work = work.name
    output = "\n".join(unit.output for unit in units)
    kept, deprecations = messages.warnings(output, Ownership(commands))
    toolkit, root = settings.toolkit, str(settings.project.root)
    result = Result(
        library=_publish(commands.library),
        sources=list(map(str, sources)),
        ops=tuple(sorted({op for source in sources for op in record.ops[str(source)]})),
        warnings=tuple(_cautions(commands)),
        preload=_preload(commands),
        invocations=tuple(Invocation(root, str(s), tuple(commands.compile(s))) for s in sources),
        ported=tuple(dict.fromkeys(name for one in sources for name in record.ported[str(one)])),
        cuda=CudaTools(str(toolkit.program), toolkit.version, toolkit.archs, toolkit.describe())
        if toolkit
        else None,
        checked=[],
    )
    if settings.options.precompile:
        precompiled.start(commands, [unit.leading for unit in units if unit.leading])
    return result, kept + ((deprecations.render("warning"),) if deprecations else ())


def verify(library: Path, installation: Installation) -> None:
    """Raise TfsmithError if the library would not load. On other systems, the link shows that."""
    # A library for Lite has no TensorFlow to be checked against.
    checkable = installation.system == "linux" and (installation.framework or installation.pywrap)
    found = checker.check(library, installation) if checkable else ()
    if faults := [one for one in found if one.id != "sanitizer-not-preloaded"]:
        raise TfsmithError(*faults)


def _compile(commands: Commands, stale: list[Path], record: Fingerprint) -> list[Unit]:
    settings, compiler, is_own = commands.settings, commands.host.cxx, Ownership(commands)
    started = time.time_ns()
    for source in stale:
        record.uses.pop(str(source), None)
    package = Path(__file__).parents[2]
    tools = [compiler.driver, *(file for pattern in _OWN_FILES for file in package.glob(pattern))]
    tools += [settings.toolkit.program] if settings.toolkit else []
    (commands.folder.parent / ninja.LOG).unlink(missing_ok=True)
    with progress.step(f"Compile {_count(stale)} with {compiler.family} {compiler.version}"):
        units = objects.compile(commands, stale)
        for unit in (unit for unit in units if unit.inputs is not None):
            name, files = str(unit.source), objects.files_read(unit, commands)
            own = list(dict.fromkeys([name, *map(str, unit.copies), *filter(is_own, files)]))
            record.enter(name, own, [*set(files).difference(own), *map(str, tools)], started)
            preprocess = commands.compiler(unit.source).preprocess(unit.source)
            record.ops[name] = names.registered(map(Path, own), preprocess, settings.project.root)
            record.ported[name] = unit.ported
        if failed := [unit for unit in units if unit.inputs is None]:
            raise _failure(commands, failed)
    return units


def _failure(commands: Commands, failed: Sequence[Unit]) -> TfsmithError:
    """Return the lines that cannot be ported, and then the other errors, of all the sources."""
    settings, is_own = commands.settings, Ownership(commands)
    version, output = settings.installation.version, "\n".join(unit.output for unit in failed)
    ports = [port for unit in failed for port in unit.ports]
    blockers = [] if settings.portable else report.blockers(ports, output, is_own, version)
    found = [report.not_ported(blockers, version)] if blockers else []
    explained = {f"{one.file}:{one.line}" for one in blockers}
    error, evidence = messages.first_errors(output, is_own, explained)
    if evidence or not blockers:
        what, log = _count([unit.source for unit in failed]), commands.folder.parent / ninja.LOG
        option = None if settings.options.port else "--no-port"
        facts = {"error": error, "what": what, "log": log, "option": option}
        found.append(diagnose("op-compile-failed", evidence, None, **facts))
    # Only the errors are passed on, where they are known: a warning would mislead `explain`.
    return TfsmithError(*found, log="\n".join(evidence) if error or blockers else output)


def _count(sources: Sequence[Path]) -> str:
    return sources[0].name if len(sources) == 1 else f"{len(sources)} files"


def _publish(library: Path) -> str:
    """Move it to a path named for its content, because the loader never opens one path twice."""
    libraries = library.parent.parent / "lib"
    target = libraries / fingerprint.library_folder(library) / library.name
    target.parent.mkdir(parents=True, exist_ok=True)
    if fingerprint.is_whole(target):
        os.utime(target.parent)
    else:
        os.replace(library, target)
    for old in sorted(libraries.iterdir(), key=os.path.getmtime)[:-KEPT_LIBRARIES]:
        disk.remove_tree(old)
    return str(target.relative_to(libraries.parent))


def _cautions(commands: Commands) -> Iterator[Diagnosis]:
    toolkit, installation = commands.settings.toolkit, commands.settings.installation
    yield from toolkit.warnings if toolkit else ()
    if toolkit and not installation.cuda:
        yield diagnose("gpu-kernels-unused", release=installation.version)


def _preload(commands: Commands) -> tuple[str, ...]:
    """Return the files that a sanitized library needs in LD_PRELOAD."""
    wanted = commands.host.sanitizer_libraries() if commands.settings.options.sanitize else []
    found = (process.probe([*commands.host.cxx.argv, f"-print-file-name={one}"]) for one in wanted)
    return tuple(os.path.realpath(path.strip()) for path in found if path)
