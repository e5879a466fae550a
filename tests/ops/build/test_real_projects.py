"""Other people's ops, fetched now and built unchanged."""

import corpus
import op_sources
import pytest

from tfsmith.ops import project
from tfsmith.ops.build import builder

CHOLESKY = """
import numpy as np
dense = 4 * np.eye(6) + np.eye(6, k=1) + np.eye(6, k=-1)
band = lambda matrix: np.array([np.diag(matrix), np.append(np.diag(matrix, -1), 0)])
ours = tf.load_op_library(sys.argv[1]).cholesky_band(band(dense), True, 1e-9, 1e-9).numpy()
answer = [ours.ravel().tolist(), band(np.linalg.cholesky(dense)).ravel().tolist()]"""

MULTIPLEX = """
op = tf.load_op_library(sys.argv[1]).examples_multiplex_dense
answer = op([True, False, True], [1, 2, 3], [10, 20, 30]).numpy().tolist()"""

HASH_TABLE = """
ops = tf.load_op_library(sys.argv[1])
table = ops.examples_simple_hash_table_create(tf.int32, tf.float32)
ops.examples_simple_hash_table_insert(table, 3, 1.5)
answer = [float(ops.examples_simple_hash_table_find(table, key, -1.0)) for key in (3, 4)]"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "count"),
    [("src/banded_matrices/cholesky.cc", 1), (".", 13)],
)
def test_banded_matrices_cholesky_agrees_with_numpy(installed, part, count):
    wheel = op_sources.wheel("banded-matrices==0.2.1", "--python-version", "3.11")
    found = project.read([wheel / "banded_matrices/cc" / part])
    assert len(found.sources) == count
    built = builder.build(found, installed())
    ours, numpys = op_sources.answer(installed().python, CHOLESKY, built.library)
    assert ours == pytest.approx(numpys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [("multiplex_2", MULTIPLEX, [1, 20, 3]), ("simple_hash_table", HASH_TABLE, [1.5, -1])],
    ids=["with a CUDA kernel", "with a resource"],
)
def test_the_ops_of_tensorflows_guide(installed, name, code, expected):
    built = builder.build(project.read([corpus.guide() / name]), installed("2.14.1"))
    assert op_sources.answer(installed("2.14.1").python, code, built.library) == expected
