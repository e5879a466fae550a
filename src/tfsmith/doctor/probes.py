"""Runs probes side by side, so that one that hangs or fails costs only its own answer."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from tfsmith import process, progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose

T = TypeVar("T")

# Shorter than each probe's own timeout, after which a program that hangs would seem to be missing.
SECONDS = 9.0
GRACE_SECONDS = 1.0
GRACE_ROUNDS = 3


class Probe(Generic[T]):
    """A question in its own thread. `answer` is the default until it returns."""

    def __init__(self, subject: str, ask: Callable[[], T], default: T) -> None:
        self.subject = subject
        self.answer = default
        self.failure: str | None = None
        # A daemon, as nothing can end a thread that waits on a dead network disk.
        self.thread = threading.Thread(
            target=progress.inheriting(self._run), args=(ask,), daemon=True
        )
        self.thread.start()

    def _run(self, ask: Callable[[], T]) -> None:
        try:
            self.answer = ask()
        except TfsmithError as error:
            self.failure = self.failure or error.diagnoses[0].summary
        except Exception as error:  # the report matters most on the machines that are strangest
            self.failure = self.failure or f"{type(error).__name__}: {error}"


class Probes:
    """A set of probes that share one deadline."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + SECONDS
        self._children = process.Children()
        self._probes: list[Probe[object]] = []

    def start(self, subject: str, ask: Callable[[], T], default: T) -> Probe[T]:
        """Start a probe."""
        probe = Probe(subject, lambda: self._children.call(ask), default)
        self._probes.append(probe)  # type: ignore[arg-type]
        return probe

    def finish(self) -> tuple[Diagnosis, ...]:
        """Wait for all, and return a warning for each that failed or ran out of time."""
        late = self._late(self._deadline)
        for probe in late:
            probe.failure = f"no answer within {SECONDS:g} s"
        stopped = self._unblock() if late else []

        warnings = []
        for probe in self._probes:
            if not probe.failure:
                continue
            evidence = stopped if probe in late else []
            warnings.append(
                diagnose("probe-failed", evidence, subject=probe.subject, reason=probe.failure)
            )
        return tuple(warnings)

    def _unblock(self) -> list[str]:
        """Kill the programs that the late probes wait for, and return a line for each.

        A probe then goes on to its next program, which may answer, or may hang in turn.
        """
        stopped = []
        for _ in range(GRACE_ROUNDS):
            stopped += self._end_children()
            if not self._late(time.monotonic() + GRACE_SECONDS):
                return stopped
        return stopped + self._end_children()

    def _late(self, deadline: float) -> list[Probe[object]]:
        for probe in self._probes:
            probe.thread.join(max(0, deadline - time.monotonic()))
        return [probe for probe in self._probes if probe.thread.is_alive()]

    def _end_children(self) -> list[str]:
        lines = []
        for argv in self._children.kill():
            name = " ".join(word for word in argv[:2] if not word.startswith("-"))
            lines.append(f"stopped  {name}")
        return lines
