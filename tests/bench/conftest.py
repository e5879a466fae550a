import shlex

import pytest

V1 = "1.15.5"
ALTERED = """\
import os, runpy, signal, sys
import numpy as np
import tensorflow
tf = tensorflow.compat.v1
matmul, run = tf.matmul, tf.Session.run
{change}
sys.argv = sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def program(tmp_path):
    """Writes a shell script, and returns its path."""

    def write(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return write


@pytest.fixture
def altered(tensorflow, program, tmp_path):
    """Gives an interpreter with the real TensorFlow, changed by some Python when it is timed."""

    def make(change, release=V1):
        python = shlex.quote(str(tensorflow(release)))
        (tmp_path / "altered.py").write_text(ALTERED.format(change=change))
        timed = f'[ "$3" = tensorflow ] && exec {python} {tmp_path}/altered.py "$2" "$3"'
        return program("altered", f'{timed}\nexec {python} "$@"')

    return make
