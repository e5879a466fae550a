"""Carries out one step, whose placeholders have been filled."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path

from tfsmith import disk, process, progress
from tfsmith.host.pythons import Python
from tfsmith.source import steps
from tfsmith.toolchain import archives, bazel, conda, downloads, pythons

_PROGRESS = re.compile(r"\[([\d,]+) / ([\d,]+)\] (.*)")
_RESULT = re.compile(r"^  (bazel-(?:bin|genfiles|out)/.+?)\r?$", re.MULTILINE)


def perform(step: steps.Step, log: Path) -> process.Finished | None:
    """Do a step. A program's output is added to `log` and returned, whatever its exit status."""
    match step:
        case steps.Download():
            downloads.fetch(step.urls, step.sha256, step.sha256_url)
        case steps.Unpack():
            only = step.only or ""
            archives.unpack(Path(step.archive), Path(step.folder), strip=step.strip, only=only)
        case steps.Install():
            conda.install(step.specs, Path(step.prefix), step.files)
            if step.date_ahead:
                bazel.date_ahead(Path(step.date_ahead))
        case steps.Environment():
            index = pythons.only_from(step.index)
            base = Python(Path(step.python), step.version)
            python = pythons.create(base, Path(step.folder), *index)
            wheels = sorted(Path(step.wheels).glob("*.whl")) if step.wheels else []
            # A wheel is installed to be imported once, which is quicker than compiling all of it.
            options = ["--no-compile"] if wheels else []
            pythons.install(python, [*step.requirements, *wheels], *options, *index)
            pythons.install(python, step.no_deps, "--no-deps", *index)
        case steps.Write():
            disk.write(Path(step.path), os.fsencode(step.text))
            if step.executable:
                os.chmod(step.path, 0o755)
        case steps.Link():
            _link(Path(step.target), Path(step.path))
        case steps.Shadow():
            _shadow(Path(step.source), Path(step.folder), step.skip)
        case steps.Copy():
            _copy(Path(step.source), Path(step.target), step.skip)
        case steps.Gather():
            source = Path(step.source)
            for file in (found for pattern in step.patterns for found in source.glob(pattern)):
                _copy(file, Path(step.folder, file.name if step.flat else file.relative_to(source)))
        case steps.Collect():
            _collect(step)
        case steps.Remove():
            disk.remove_tree(Path(step.path))
        case steps.Run():
            return run(step, log)
    return None


def environment(step: steps.Run) -> dict[str, str]:
    """Return the whole environment of a program."""
    return {k: v for k, v in os.environ.items() if k not in step.unset} | dict(step.env)


def results(step: steps.Collect) -> list[Path]:
    """Return the outputs that Bazel named."""
    log = Path(step.log).read_text(encoding="utf-8", errors="replace")
    return [Path(step.tree, name) for name in dict.fromkeys(_RESULT.findall(log))]


def run(
    step: steps.Run, log: Path, watch: Callable[[str], None] = lambda _: None
) -> process.Finished:
    """Run a program, showing the progress that Bazel prints. `watch` sees each line."""

    def show(line: str) -> None:
        watch(line)
        if counted := _PROGRESS.match(line):
            done, total = (int(number.replace(",", "")) for number in counted.groups()[:2])
            progress.update(f"[{done}/{total}] {counted[3]}", done, total)
        elif line.startswith(("Loading:", "Analyzing:")):
            progress.update(line)

    if step.log:
        log = Path(step.log)
        log.unlink(missing_ok=True)
    env = environment(step)
    # Windows would look for the program on our PATH, and not on the step's.
    argv = [shutil.which(step.argv[0], path=env.get("PATH")) or step.argv[0], *step.argv[1:]]
    return process.stream(argv, show, log=log, env=env, cwd=Path(step.cwd))


def _link(target: Path, path: Path) -> None:
    if not (path.is_symlink() and path.readlink() == target):
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.remove_tree(path)
        path.symlink_to(target)


def _entries(folder: Path, skip: Iterable[str]) -> list[Path]:
    return [each for each in folder.iterdir() if not any(fnmatch(each.name, s) for s in skip)]


def _shadow(source: Path, folder: Path, skip: tuple[str, ...]) -> None:
    for entry in _entries(source, skip):
        _link(entry, folder / entry.name)
    for entry in _entries(folder, skip):
        if not entry.exists():
            entry.unlink()


def _copy(source: Path, target: Path, skip: tuple[str, ...] = ()) -> None:
    """Follows links to files, since a copy that pointed back could be edited through."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for entry in _entries(source, skip):
            if entry.is_symlink() and not entry.is_file():
                _link(entry.readlink(), target / entry.name)
            else:
                _copy(entry, target / entry.name)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target)
    # Bazel's outputs are read-only, which a copy need not be.
    target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)


def _collect(step: steps.Collect) -> None:
    Path(step.folder).mkdir(parents=True, exist_ok=True)
    for file in results(step):
        _copy(file, Path(step.folder, *file.relative_to(step.tree).parts[1:]))
