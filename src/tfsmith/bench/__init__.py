"""Times one TensorFlow against another, and checks that both did the work."""

from tfsmith.bench.report import Build, Report, Result, Timing
from tfsmith.bench.request import Request
from tfsmith.bench.runner import run

__all__ = ["Build", "Report", "Request", "Result", "Timing", "run"]
