"""`--from debian`: the same pipeline, fed from Debian, conda-forge and PyPI."""

from tfsmith.source.debian.inputs import inputs, python_repository, source
from tfsmith.source.debian.limits import dropped, refusals, unpinned
from tfsmith.source.debian.pins import route

__all__ = ["dropped", "inputs", "python_repository", "refusals", "route", "source", "unpinned"]
