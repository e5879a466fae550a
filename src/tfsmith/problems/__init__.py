"""The catalogue of faults, and the error that carries them."""

from tfsmith.problems.diagnosis import Diagnosis, TfsmithError, diagnose, printable, quoted

__all__ = ["Diagnosis", "TfsmithError", "diagnose", "printable", "quoted"]
