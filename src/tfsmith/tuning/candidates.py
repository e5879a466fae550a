"""The changes that a tuning tries, in order. Each is made to the best settings so far."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfsmith.models.formats.tuning import Goal, Settings
from tfsmith.tuning.report import Row
from tfsmith.tuning.subjects import Subject

ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
BATCH_ROWS = (8, 4)
LITE = {"engine": "lite", "onednn": None}


class Change(NamedTuple):
    """New values for some settings. It is not tried if there is an `obstacle`."""

    name: str
    values: dict[str, Any]
    obstacle: str | None = None

    @property
    def alters_kernels(self) -> bool:
        """Whether its answers must be compared with the original's."""
        return "engine" in self.values or "onednn" in self.values


def of_engine(subject: Subject, goal: Goal, tags: tuple[str, ...]) -> Iterator[Change]:
    """Yield what decides which kernels run. Batching comes first, as it changes their ranking."""
    kept = subject.why_same_engine
    if goal == "throughput":
        yield Change("batching", {"batching": True}, subject.why_no_batches)
    is_set = f"{ONEDNN} is set" if ONEDNN in os.environ else None
    yield Change("oneDNN on", {"onednn": True}, kept or is_set)
    yield Change("oneDNN off", {"onednn": False}, kept or is_set)
    other_tags = "only the graph for serving is frozen" if tags != ("serve",) else None
    yield Change("frozen", {"engine": "frozen"}, kept or other_tags)
    compiles = "it would compile again for each size of input" if subject.has_free_sizes else None
    no_xla = other_tags or compiles or subject.why_no_compiler
    yield Change("XLA", {"engine": "xla"}, kept or no_xla)
    yield Change("Lite", LITE, kept or subject.why_no_compiler)


def of_sharing(subject: Subject, goal: Goal, best: Settings, workers: int) -> Iterator[Change]:
    """Yield the ways to share the cores. There is room for so many `workers`."""
    if best.batching and best.engine != "session":
        yield Change("no batching", {"batching": False})
    if goal == "throughput":
        # One batch of all that has arrived leaves other cores idle, and has a new size each time.
        for rows in BATCH_ROWS:
            values = {"batching": True, "batch_rows": rows}
            yield Change(f"batches of {rows}", values, subject.why_no_batches)
    if goal == "throughput" and workers > 1:
        yield Change(f"{workers} workers", {"workers": workers}, subject.why_one_worker)
    yield Change("one thread a call", {"threads": "one"})
    yield Change("every core a call", {"threads": "all"})


def of_lite_again(
    subject: Subject, goal: Goal, rows: Sequence[Row], workers: int
) -> Iterator[Change]:
    """Yield Lite with a worker for each core, if it lost with one, but by less than those give.

    A session spreads one batch over the cores, where Lite does best with a small batch on each.
    """
    if goal != "throughput" or workers < 2 or subject.why_one_worker:
        return
    best_gain = max(row.gain or 0 for row in rows)
    for row in rows:
        has_lost = row.name == "Lite" and row.verdict in ("slower", "within_noise")
        if has_lost and row.gain and row.gain * workers > best_gain:
            values = {**LITE, "workers": workers, "threads": "measured"}
            if not subject.why_no_batches:
                values |= {"batching": True, "batch_rows": min(BATCH_ROWS)}
            yield Change(f"Lite in {workers} workers", values)
