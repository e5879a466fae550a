"""Real cache and execution servers on loopback, for tests and benchmarks."""

from farm.nginx import webdav

__all__ = ["webdav"]
