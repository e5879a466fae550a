"""Runs commands in parallel through ninja, and learns from it which headers each one read."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from ninja import BIN_DIR, ninja_syntax

from tfsmith import process, progress
from tfsmith.ops.build.compilers.interface import HeaderReport

BYTES_PER_JOB = 1 << 30
LOG = "build.log"
_STATUS = re.compile(r"@@ (\d+)/(\d+) (\d+) (.*)")


class Job(msgspec.Struct, frozen=True):
    """One compile. `after` is the output of a job that must succeed first."""

    title: str
    output: Path
    argv: tuple[str, ...]
    header_report: HeaderReport = "gcc"
    after: Path | None = None


class JobResult(msgspec.Struct, frozen=True):
    """What a compiler printed, and the files that it read. `inputs` is None unless it succeeded."""

    output: str
    inputs: list[str] | None


def environment() -> dict[str, str]:
    """Return the environment for a compiler: ours, with its messages in English."""
    return {**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "", "VSLANG": "1033"}


def shell(argv: Sequence[str]) -> str:
    """Return a command as this system's shell takes it."""
    if sys.platform == "win32":
        return subprocess.list2cmdline(argv)
    return shlex.join(argv)


def default_parallelism() -> int:
    """Return how many compilers this machine's cores and memory can run at once."""
    from tfsmith.host import resources

    return max(1, min(resources.cores(), resources.memory() // BYTES_PER_JOB))


def run(jobs: Sequence[Job], folder: Path, cwd: Path, parallel: int) -> dict[Job, JobResult]:
    """Run the jobs from `cwd`. One that fails does not stop the rest.

    `folder` takes ninja's files, and the output is appended to LOG beside that folder. Raises
    TfsmithError if ninja itself fails.
    """
    for stale in (folder / ".ninja_deps", folder / ".ninja_log", *(job.output for job in jobs)):
        stale.unlink(missing_ok=True)
    commands = {job: shell([*job.argv, *_reporting(job)]) for job in jobs}
    _write(commands, folder)
    ninja = [os.path.join(BIN_DIR, "ninja"), "-f", str(folder / "build.ninja")]
    env = {**environment(), "NINJA_STATUS": "@@ %f/%t ", "MAKEFLAGS": "", "CLICOLOR_FORCE": "0"}
    noise = set(commands.values())
    printed: dict[Job, list[str]] = {}
    lines: list[str] = []

    def on_line(line: str) -> None:
        nonlocal lines
        # ninja prints a job's status when the job ends, and its output right after.
        if status := _STATUS.match(line):
            lines = printed.setdefault(jobs[int(status[3])], [])
            progress.update(status[4], int(status[1]), int(status[2]))
        elif line not in noise and not line.startswith(("FAILED: ", "ninja: build stopped")):
            lines.append(line)

    log = folder.parent / LOG
    ended = process.stream([*ninja, "-k0", f"-j{parallel}"], on_line, log=log, env=env, cwd=cwd)
    read = _dependencies(process.run([*ninja, "-t", "deps"], cwd=cwd).output, cwd)
    a_job_failed = any(job.output not in read for job in printed)
    if ended.status and not a_job_failed:
        raise ended.error("ninja", log)
    return {job: JobResult("\n".join(printed.get(job, ())), read.get(job.output)) for job in jobs}


def _write(commands: Mapping[Job, str], folder: Path) -> None:
    escape = ninja_syntax.escape
    numbers = {job.output: number for number, job in enumerate(commands)}
    with (folder / "build.ninja").open("w", encoding="utf-8") as file:
        writer = ninja_syntax.Writer(file, width=sys.maxsize)  # type: ignore[arg-type]
        writer.variable("builddir", escape(str(folder)))
        writer.rule("compile", "$line", description="$name")
        for output, number in numbers.items():
            writer.variable(f"output{number}", escape(str(output)))
        for number, (job, line) in enumerate(commands.items()):
            values = {"line": line, "name": f"{number} {job.title}", "deps": job.header_report}
            if job.header_report == "gcc":
                values["depfile"] = f"{job.output}.d"
            variables = {name: escape(value) for name, value in values.items()}
            after = [f"$output{numbers[job.after]}"] if job.after else []
            writer.build([f"$output{number}"], "compile", implicit=after, variables=variables)


def _reporting(job: Job) -> list[str]:
    """Return the flags that make a compiler report the headers that it reads."""
    if job.header_report == "msvc":
        return ["/showIncludes"]
    return ["-MD", "-MF", f"{job.output}.d"]


def _dependencies(listing: str, cwd: Path) -> Mapping[Path, list[str]]:
    """Return the files behind each output, given what `ninja -t deps` printed."""
    found: dict[Path, list[str]] = {}
    files: list[str] = []
    for line in listing.splitlines():
        if line.startswith("    "):
            files.append(os.path.join(cwd, line[4:]))
        elif line:
            output = Path(line.rpartition(": #deps ")[0])
            files = []
            found[output] = files
    return found
