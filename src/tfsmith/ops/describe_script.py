"""Writes out a portable library's description of its ops. This needs no TensorFlow."""

import ctypes
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    library = json.loads(Path(sys.argv[1]).read_bytes())
    describe = ctypes.CDLL(library).tfsmith_ops_v1
    describe.restype = ctypes.c_char_p
    Path(sys.argv[2]).write_text(json.dumps(describe().decode(errors="replace")))
