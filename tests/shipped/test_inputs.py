import numpy as np
import pytest

from tfsmith.shipped import inputs
from tfsmith.shipped.dtypes import DTYPES


def invented(dtype, ranges, shape=(5000,)):
    return inputs.invent(inputs.seeded(), dtype, shape, ranges)


@pytest.mark.parametrize("ranges", [inputs.FOR_CHECKING, inputs.FOR_TIMING])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_dtype_gets_an_array_of_the_shape_and_always_the_same(ranges, shape):
    for dtype in DTYPES.values():
        array = invented(dtype.numpy, ranges, shape)
        assert isinstance(array, np.ndarray)
        assert (array.dtype, array.shape) == (dtype.numpy, shape)
        assert np.array_equal(array, invented(dtype.numpy, ranges, shape))


@pytest.mark.parametrize(
    ("dtype", "ranges", "limits"),
    [
        ("float32", inputs.FOR_CHECKING, (-1, 1)),
        ("float32", inputs.FOR_TIMING, (0, 1)),
        ("int8", inputs.FOR_CHECKING, (-128, 127)),
        ("uint8", inputs.FOR_CHECKING, (0, 255)),
        ("uint8", inputs.FOR_TIMING, (0, 1)),
        ("int64", inputs.FOR_CHECKING, (0, 1)),
    ],
)
def test_numbers_fill_their_range(dtype, ranges, limits):
    array = invented(dtype, ranges)
    assert (array.min(), array.max()) == pytest.approx(limits, abs=0.01)


def test_strings_are_the_given_texts():
    assert set(invented(np.bytes_, inputs.FOR_TIMING)) == set(inputs.FOR_TIMING.texts)


def test_only_a_free_size_after_the_batch_is_tried_several_ways():
    assert list(inputs.shapes_to_try([[-1, 3], []], batch=4)) == [[[4, 3], []]]
    assert list(inputs.shapes_to_try([[-1, -1, 3]])) == [[[1, 16, 3]], [[1, 224, 3]], [[1, 1, 3]]]
