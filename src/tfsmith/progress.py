"""How the library tells its caller what it is doing. It is silent until a reporter is set."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import ParamSpec, TypeVar

from tfsmith.problems import Diagnosis

P = ParamSpec("P")
T = TypeVar("T")


class Reporter:
    """Receives the progress of a call, and ignores it. Override the methods that you need."""

    def started(self, title: str) -> None:
        """A step began."""

    def finished(self, title: str, seconds: float, ok: bool) -> None:
        """The innermost step ended."""

    def update(self, detail: str, done: int | None, total: int | None) -> None:
        """The innermost step moved on."""

    def note(self, text: str) -> None:
        """The job has something to tell the user."""

    def warn(self, diagnosis: Diagnosis) -> None:
        """The job found a problem that does not stop it."""


_SILENT = Reporter()
_reporter: ContextVar[Reporter] = ContextVar("reporter", default=_SILENT)


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send this thread's progress to `reporter` for the length of the block."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def inheriting(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap `function`, so that another thread can run it as part of this thread's call.

    It keeps the reporter, and the programs that it starts count among the caller's.
    """
    context = copy_context()
    return lambda *args, **kwargs: context.copy().run(function, *args, **kwargs)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Name and time a piece of work."""
    start = time.monotonic()
    ok = False
    _reporter.get().started(title)
    try:
        yield
        ok = True
    finally:
        _reporter.get().finished(title, time.monotonic() - start, ok)


def update(detail: str, done: int | None = None, total: int | None = None) -> None:
    """Say how far the current step is."""
    _reporter.get().update(detail, done, total)


def note(text: str) -> None:
    """Tell the user something."""
    _reporter.get().note(text)


def warn(diagnosis: Diagnosis) -> None:
    """Report a problem that does not stop the job."""
    _reporter.get().warn(diagnosis)
