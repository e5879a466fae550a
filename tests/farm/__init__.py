"""Real cache and execution servers on loopback, for tests and benchmarks."""

from farm.buildbox import executor
from farm.grid import buildgrid
from farm.nginx import webdav

__all__ = ["buildgrid", "executor", "webdav"]
