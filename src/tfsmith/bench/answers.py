"""What child_script.py answers to each order."""

import msgspec


class Started(msgspec.Struct, frozen=True):
    """What a contender says of itself. Only NumPy has `blas`. `gpu_memory` is in bytes."""

    version: str
    gpu: str | None = None
    gpu_memory: int = 0
    tf32: bool = False
    onednn_built_in: bool = False
    onednn_on: bool = False
    blas: str | None = None


class Kernel(msgspec.Struct, frozen=True):
    """An op that the executor ran, and the most values that it gave."""

    op: str
    device: str
    values: int


class Output(msgspec.Struct, frozen=True):
    """How much a model's output differs. The baseline has no `between_builds`.

    It is `coarse` if it holds floats of under 32 bits, or integers, bools or strings.
    """

    name: str
    between_runs: float
    between_builds: float | None
    coarse: bool = False


class Prepared(msgspec.Struct, frozen=True):
    """The first run. `digest` is of its inputs, and `generated` names oneDNN's kernels so far."""

    digest: int
    seconds: float
    error: float | None = None
    kernels: tuple[Kernel, ...] = ()
    outputs: tuple[Output, ...] = ()
    generated: tuple[str, ...] = ()


class Turn(msgspec.Struct, frozen=True):
    """Each run's time, the processor time of all, and the worst error among their results."""

    seconds: tuple[float, ...]
    cpu_seconds: float
    error: float
