"""Draws the library's progress on standard error."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import click

from tfsmith import progress
from tfsmith.cli import output
from tfsmith.problems import Diagnosis, printable

TERMINAL_INTERVAL = 0.1
LOG_INTERVAL = 30.0
_ERASE = "\r\x1b[K"


def duration(seconds: float) -> str:
    """Return a time as people say it."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min"


class _Step(NamedTuple):
    title: str
    start: float


class ConsoleReporter(progress.Reporter):
    """One line per step. A terminal sees it change; a log gets a line every half minute.

    A thread does the drawing, so that a step which says nothing still shows that it runs.
    """

    def __init__(self) -> None:
        is_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._live = is_terminal and os.environ.get("TERM") != "dumb"
        self._lock = threading.Lock()
        self._steps: list[_Step] = []
        self._detail = ""
        self._shown = False
        self._idle = threading.Event()

    def started(self, title: str) -> None:
        with self._lock:
            self._steps.append(_Step(title, time.monotonic()))
            self._detail = ""
            if len(self._steps) == 1:
                self._idle = threading.Event()
                threading.Thread(target=self._tick, args=(self._idle,), daemon=True).start()
            if self._live:
                self._draw()

    def finished(self, title: str, seconds: float, ok: bool) -> None:
        mark = click.style("ok", fg="green") if ok else click.style("!!", fg="red")
        with self._lock:
            # Steps of several threads can end in any order.
            ended = next(step for step in reversed(self._steps) if step.title == title)
            self._steps.remove(ended)
            self._detail = ""
            if not self._steps:
                self._idle.set()
            self._line(f"  {mark} {printable(title)} ({duration(seconds)})")

    def update(self, detail: str, done: int | None, total: int | None) -> None:
        if done is not None and total:
            detail = f"{100 * done // total}% {detail}"
        self._detail = detail

    def note(self, text: str) -> None:
        with self._lock:
            self._line(printable(text))

    def warn(self, diagnosis: Diagnosis) -> None:
        with self._lock:
            self._erase()
            output.print_diagnoses([diagnosis], "warning")

    def _tick(self, idle: threading.Event) -> None:
        interval = TERMINAL_INTERVAL if self._live else LOG_INTERVAL
        # If standard error has closed, the job's own thread finds that out at its next line.
        with suppress(OSError):
            while not idle.wait(interval):
                with self._lock:
                    if not idle.is_set():
                        self._draw()

    def _draw(self) -> None:
        title, start = self._steps[-1]
        line = f"  .. {title} ({duration(time.monotonic() - start)}) {self._detail}"
        line = printable(line).replace("\n", " ").replace("\t", " ").rstrip()
        if not self._live:
            self._line(line)
            return
        # A line that wraps cannot be erased.
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        line = line[: columns - 1]
        while output.width(line) >= columns:
            line = line[:-1]
        click.echo(_ERASE + line, err=True, nl=False, color=True)
        self._shown = True

    def _line(self, text: str) -> None:
        self._erase()
        click.echo(text, err=True, color=output.colour())

    def _erase(self) -> None:
        if self._shown:
            click.echo(_ERASE, err=True, nl=False, color=True)
            self._shown = False
