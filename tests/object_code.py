"""Reads the machine code of an object file, in a form that two compiles can be compared by."""

import re
import subprocess

# A compiler numbers its own labels and constants in the order in which it meets them.
NUMBERED = re.compile(r"(\.L[\w.]*?|__cxx_global_\w+?|\$_)[._]?\d+(?:_\d+)?")


def functions(file):
    """Return each function's name and instructions, with the symbols that they refer to."""
    argv = ["objdump", "--disassemble", "--reloc", "--no-show-raw-insn", str(file)]
    sections = subprocess.check_output(argv, text=True).split("Disassembly of section ")[1:]
    return sorted(NUMBERED.sub(r"\1", section).strip() for section in sections)
