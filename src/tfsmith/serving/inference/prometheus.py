"""Writes the page that Prometheus scrapes, under tfsmith's names and TensorFlow Serving's."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Literal

import msgspec

from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.metrics import Measure, Metrics, Stored

Labels = tuple[tuple[str, str], ...]


class _Family(msgspec.Struct, frozen=True):
    """A metric on the page: what it shows of a measure, and the labels that it adds up."""

    name: str
    measure: Measure
    shows: Literal["histogram", "count", "sum"]
    summed_over: tuple[str, ...] = ()


_SERVING = ":tensorflow:serving:"
_BATCHING = ":tensorflow:serving:batching_session:"
_FAMILIES = (
    _Family("tfsmith_requests_total", metrics.REQUESTS, "count"),
    _Family("tfsmith_request_seconds", metrics.REQUESTS, "histogram", ("code",)),
    _Family("tfsmith_batch_rows", metrics.BATCH_ROWS, "histogram"),
    _Family("tfsmith_worker_restarts_total", metrics.RESTARTS, "count"),
    _Family(f"{_SERVING}request_count", metrics.LATENCY, "count", ("API", "entrypoint")),
    _Family(f"{_SERVING}request_latency", metrics.LATENCY, "histogram", ("status",)),
    _Family(f"{_SERVING}runtime_latency", metrics.RUNTIME, "histogram"),
    _Family(f"{_SERVING}request_example_counts", metrics.EXAMPLES, "histogram"),
    _Family(f"{_SERVING}request_example_count_total", metrics.EXAMPLES, "sum"),
    _Family(f"{_BATCHING}queuing_latency", metrics.QUEUING, "histogram"),
    _Family(f"{_BATCHING}input_batch_size", metrics.BATCH_ROWS, "histogram"),
    _Family(f"{_BATCHING}processed_batch_size", metrics.BATCH_SIZES, "histogram"),
    _Family(f"{_BATCHING}wrapped_run_count", metrics.BATCH_SIZES, "count"),
    _Family(":tensorflow:core:graph_runs", metrics.GRAPH_RUNS, "count"),
    _Family(":tensorflow:core:graph_run_time_usecs", metrics.GRAPH_RUNS, "sum"),
)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def page(recorder: Metrics, gauges: Mapping[tuple[str, str], Mapping[Labels, float]]) -> bytes:
    """Return the sum of all workers' series. `gauges` adds values by name and type."""
    stored = list(recorder.read_all())
    lines = []
    for family in _FAMILIES:
        kind = "histogram" if family.shows == "histogram" else "counter"
        lines.append(f"# TYPE {family.name} {kind}")
        for labels, cells in sorted(_totals(family, stored).items()):
            lines += _samples(family, labels, cells)
    for (name, kind), values in gauges.items():
        lines.append(f"# TYPE {name} {kind}")
        lines += [_sample(name, labels, value) for labels, value in values.items()]
    return "\n".join([*lines, ""]).encode()


def _totals(family: _Family, stored: Iterable[Stored]) -> dict[Labels, list[float]]:
    totals: dict[Labels, list[float]] = {}
    for series in stored:
        if series.measure is not family.measure:
            continue
        pairs = series.labels.items()
        labels = tuple((key, text) for key, text in pairs if key not in family.summed_over)
        total = totals.setdefault(labels, [0.0] * len(series.cells))
        for index, cell in enumerate(series.cells):
            total[index] += cell
    return totals


def _samples(family: _Family, labels: Labels, cells: list[float]) -> Iterator[str]:
    name = family.name
    *buckets, total = cells
    if family.shows == "count":
        yield _sample(name, labels, sum(buckets))
    elif family.shows == "sum":
        yield _sample(name, labels, int(total))  # Serving's counters are whole numbers
    else:
        for bound, count in zip(_bounds(family), accumulate(buckets), strict=True):
            yield _sample(f"{name}_bucket", (*labels, ("le", bound)), count)
        yield _sample(f"{name}_sum", labels, total)
        yield _sample(f"{name}_count", labels, sum(buckets))


def _bounds(family: _Family) -> list[str]:
    """Return each bucket's `le`. It is a label, so dashboards match on its text."""
    if family.name.startswith(_SERVING):
        texts = [f"{bound:g}" for bound in family.measure.bounds]  # Serving writes six digits
    else:
        texts = [str(float(bound)) for bound in family.measure.bounds]
    return [*texts, "+Inf"]


def _sample(name: str, labels: Labels, value: float) -> str:
    number = str(value).removesuffix(".0")
    if not labels:
        return f"{name} {number}"
    inside = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels)
    return f"{name}{{{inside}}} {number}"
