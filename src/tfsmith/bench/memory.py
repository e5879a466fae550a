"""Fits the work to the memory. Every contender stays loaded, so all must fit at once."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

import msgspec

from tfsmith.bench import workloads
from tfsmith.bench.request import BenchRequest
from tfsmith.bench.workloads import Workload
from tfsmith.host import gpus, resources
from tfsmith.problems import TfsmithError

MAX_SIZE = 1_000_000
# A process before any work: 2.22 takes 550 MB. The figures for CUDA are estimates.
_TENSORFLOW = 650_000_000
_NUMPY = 150_000_000
_CUDA_LIBRARIES = 1_500_000_000
_CUDA_CONTEXT = 600_000_000
_GPU_USABLE = 0.9


class Room(msgspec.Struct, frozen=True):
    """The memory that is free, in bytes.

    `host` is main memory, for all contenders together. `gpu` is for each build, and 0 if unknown.
    `gpu_share` is the same as a fraction of the whole GPU, which is how TensorFlow takes it.
    """

    builds: int
    on_gpu: bool
    host: int
    gpu: int = 0
    gpu_share: float = 0

    def shortage(self, work: Sequence[Workload]) -> tuple[str, int, int] | None:
        """Return which memory is too small for `work`, with the bytes needed and those free."""
        # Allocators keep much of what they free, so workloads add up though they run in turn.
        working = sum(one.working for one in work)
        if self.gpu and working > self.gpu:
            return "GPU memory", self.builds * working, self.builds * self.gpu
        each = working
        if self.on_gpu:
            each = _CUDA_LIBRARIES + sum(one.staging for one in work)
        needed = self.builds * (_TENSORFLOW + each)
        needed += sum(_NUMPY + one.yardstick for one in work if one.yardstick)
        if needed > self.host:
            return "memory", needed, self.host
        return None


def room(request: BenchRequest) -> Room:
    """Return what is free now, within any container's limit."""
    host = resources.free_memory()
    builds = request.builds
    if request.device != "gpu":
        return Room(builds, on_gpu=False, host=host)
    total = max((gpu.memory for gpu in gpus.gpus()), default=0)
    if not total:
        return Room(builds, on_gpu=True, host=host)
    each = max(int(total * _GPU_USABLE) // builds - _CUDA_CONTEXT, 1)
    return Room(builds, on_gpu=True, host=host, gpu=each, gpu_share=each / total)


def fit(request: BenchRequest, model: Workload | None, room: Room, threads: int) -> list[Workload]:
    """Return the workloads, at the asked sizes or at defaults that fit.

    Raises TfsmithError, which names the largest size that would fit, if they do not.
    """
    batch = request.batch or workloads.BATCH

    def chosen(size: int, batch: int) -> list[Workload]:
        known = {"matmul": workloads.matmul(size), "conv": workloads.conv(batch)}
        work = [known[name] for name in request.workloads]
        if model:
            work.append(model)
        return work

    usual = _usual_size(room, threads)
    limit = _largest(room, lambda size: chosen(size, batch))
    work = chosen(request.size or _default_size(usual, limit), batch)
    shortage = room.shortage(work)
    if not shortage:
        return work
    largest_batch = _largest(room, lambda batch: chosen(request.size or usual, batch))
    memory, needed, free = shortage
    raise TfsmithError.of(
        "bench-too-large",
        [f"{one.name}: {one.title}" for one in work],
        builds="1 build" if room.builds == 1 else f"{room.builds} builds",
        memory=memory,
        needed=f"{needed / 1e9:.1f} GB",
        free=f"{free / 1e9:.1f} GB",
        size=limit or None,
        batch=largest_batch or None,
    )


def _usual_size(room: Room, threads: int) -> int:
    # Not powers of two, whose rows collide in the processor's caches.
    if room.on_gpu:
        return 8000
    if threads > 8:
        return 4000
    return 2000


def _default_size(usual: int, limit: int) -> int:
    if limit < 100:
        return max(limit, 1)
    return min(usual, limit - limit % 100)


def _largest(room: Room, work_at: Callable[[int], list[Workload]]) -> int:
    """Return the largest size at which the work fits, or 0."""

    def is_too_large(size: int) -> bool:
        return room.shortage(work_at(size)) is not None

    return bisect_right(range(1, MAX_SIZE + 1), False, key=is_too_large)
