import numpy as np
import pytest

from tfsmith.bench import checks, workloads
from tfsmith.bench.answers import Kernel, Output, Prepared
from tfsmith.bench.contenders import model_script
from tfsmith.bench.contenders import workloads_script as script
from tfsmith.problems import TfsmithError

SIZE = 500
WORK = workloads.matmul(SIZE)


def fault(check, *arguments):
    try:
        check("[1] 2.22.0", *arguments)
    except TfsmithError as error:
        return error.diagnoses[0].id
    return None


def error_of(multiply):
    a, places, error = script.matrix(SIZE)
    product = multiply(a)
    return error((product.sum(), product[places[:, 0], places[:, 1]]))


def cut(a, bits):
    """Returns float32 values with only so many bits of fraction."""
    return (a.view(np.uint32) >> (23 - bits) << (23 - bits)).view(np.float32)


@pytest.mark.parametrize(
    ("multiply", "as_float32", "as_tf32"),
    [
        (lambda a: a @ a.T, True, True),
        (lambda a: cut(a, 10) @ cut(a, 10).T, False, True),
        (lambda a: cut(a, 7) @ cut(a, 7).T, False, False),
        (lambda a: a @ a, False, False),
        (lambda a: np.triu(a @ a.T), False, False),
        (lambda a: a[:, 1:] @ a[:, 1:].T, False, False),
        (lambda a: np.full_like(a, (a @ a.T).mean()), False, False),
        (lambda a: a * np.nan, False, False),
    ],
    ids=["right", "tf32", "bfloat16", "no transpose", "half", "a column short", "sum only", "nan"],
)
def test_the_reference_allows_rounding_and_nothing_else(multiply, as_float32, as_tf32):
    error = error_of(multiply)
    passes = [not fault(checks.result, WORK, error, tf32) for tf32 in (False, True)]
    assert passes == [as_float32, as_tf32]


def test_numpy_is_given_two_arrays_so_that_it_does_the_whole_product(monkeypatch):
    operands, dot = [], np.dot
    monkeypatch.setattr(np, "dot", lambda *both: operands.extend(both) or dot(*both))
    script.numpy_matmul({"size": 8}).run()
    assert np.array_equal(operands[0], operands[1].T)
    assert not np.shares_memory(*operands)


@pytest.mark.parametrize(
    ("kernel", "id"),
    [
        (Kernel("MatMul", "gpu", SIZE**2), None),
        (Kernel("MatMul", "cpu", SIZE**2), "bench-wrong-device"),
        (Kernel("MatMul", "gpu", SIZE), "bench-work-skipped"),
        (Kernel("Const", "gpu", SIZE**2), "bench-work-skipped"),
    ],
)
def test_the_whole_product_must_run_on_the_asked_device(kernel, id):
    assert fault(checks.work_done, WORK, [kernel, Kernel("Sum", "gpu", 1)], "gpu") == id


def test_the_part_of_a_model_that_a_gpu_cannot_take_is_named():
    kernels = [Kernel("_Arg", "cpu", 1), Kernel("MatMul", "gpu", 1), Kernel("AsString", "cpu", 1)]
    assert checks.left_on_cpu("it", kernels[:2]) == []
    assert checks.left_on_cpu("it", kernels)[0].summary.endswith("CPU: AsString")


def test_other_inputs_are_refused():
    assert fault(checks.same_inputs, WORK, Prepared(1, 1), Prepared(2, 1)) == "bench-inputs-differ"


@pytest.mark.parametrize(
    ("baseline", "ours", "id"),
    [
        ([5000.0], [5001.0], None),
        ([5000], [5001], "bench-outputs-differ"),
        ([np.nan], [np.nan], None),
        ([np.nan], [np.inf], "bench-outputs-differ"),
        ([np.inf], [-np.inf], "bench-outputs-differ"),
    ],
)
def test_a_models_outputs_may_differ_only_by_rounding(tmp_path, baseline, ours, id):
    record = str(tmp_path / "outputs.npz")
    model_script.compared({"y": baseline}, {"y": baseline}, record)
    (output,) = model_script.compared({"y": ours}, {"y": ours}, record)
    assert fault(checks.outputs, Prepared(0, 1, outputs=(Output(**output),)), set(), False) == id
