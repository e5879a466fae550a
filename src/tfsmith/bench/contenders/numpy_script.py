"""NumPy as a contender: the yardstick for a matrix product."""

import ctypes
import re
import sys
from typing import Any, List, Optional

import numpy as np

from tfsmith.bench.contenders import workloads_script
from tfsmith.bench.contenders.turns_script import Answer, Contender, Order

_OPENBLAS_NAMES = ("openblas_%s", "openblas_%s64_", "scipy_openblas_%s64_")


class NumPy(Contender):
    def start(self, order: Order) -> Answer:
        return {"version": np.__version__, "blas": _loaded_blas() or _configured_blas(np)}

    def prepare(self, order: Order) -> Answer:
        self.work = workloads_script.numpy_matmul(order)
        turn = self.turn({"seconds": 0})
        return {"digest": self.work.digest, "seconds": turn["seconds"][0], "error": turn["error"]}


def _loaded_blas() -> Optional[str]:
    """Ask the library that NumPy really loaded: conda swaps it after NumPy is built."""
    for library in map(ctypes.CDLL, _core_extensions()):
        name = _openblas(library) or _mkl(library)
        if name:
            return name
    return None


def _core_extensions() -> List[str]:
    files = []
    for name, module in list(sys.modules.items()):
        if name.endswith("._multiarray_umath"):
            files.append(str(module.__file__))
    return [file for file in files if not file.endswith(".py")]


def _openblas(library: ctypes.CDLL) -> Optional[str]:
    for pattern in _OPENBLAS_NAMES:
        if hasattr(library, pattern % "get_config"):
            config = _text_from(library[pattern % "get_config"])
            core = _text_from(library[pattern % "get_corename"])
            version = re.findall(r"^OpenBLAS (\S+)", config)
            return " ".join(["OpenBLAS", *version, "for", core])
    return None


def _text_from(function: Any) -> str:
    function.restype = ctypes.c_char_p
    return str(function().decode())


def _mkl(library: ctypes.CDLL) -> Optional[str]:
    if not hasattr(library, "MKL_Get_Version_String"):
        return None
    text = ctypes.create_string_buffer(256)
    library.MKL_Get_Version_String(text, 255)
    version = re.findall(r"Version (\S+)", text.value.decode())
    return " ".join(["MKL", *version])


def _configured_blas(numpy: Any) -> Optional[str]:
    config = numpy.__config__
    if hasattr(config, "CONFIG"):
        return str(config.CONFIG["Build Dependencies"]["blas"]["name"])
    for section in ("blas_ilp64_opt_info", "blas_opt_info"):
        libraries = getattr(config, section, {}).get("libraries")
        if libraries:
            return str(libraries[0])
    return None
