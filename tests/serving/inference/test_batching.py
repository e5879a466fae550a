import json
import time

import pytest
import servers

pytestmark = pytest.mark.toolchain

PARAMETERS = """
max_batch_size { value: 10 }
batch_timeout_micros { value: 700000 }
num_batch_threads { value: 1 }
max_enqueued_batches { value: 4 }
enable_large_batch_splitting { value: true }
allowed_batch_sizes: [2, 4]
"""


@pytest.fixture(scope="module")
def batching(tmp_path_factory):
    file = tmp_path_factory.mktemp("batching") / "parameters.txt"
    file.write_text(PARAMETERS)
    flags = "--enable_batching", f"--batching_parameters_file={file}", "--batch-signature=batch"
    with servers.serving(*flags, servers.models() / "forms") as server:
        yield server


@pytest.fixture(scope="module")
def padding(tmp_path_factory):
    """Only the model `rows` has parameters of its own."""
    folder = tmp_path_factory.mktemp("padding")
    (servers.put(folder / "rows", 1, "rows") / "batching_params.pbtxt").write_text(
        PARAMETERS + "pad_variable_length_inputs: true"
    )
    paths = {"rows": folder / "rows", "scale": servers.models() / "scale"}
    (folder / "config").write_text(servers.config_of(**paths))
    flags = "--enable_batching", "--enable_per_model_batching_parameters"
    with servers.serving(*flags, f"--model_config_file={folder / 'config'}") as server:
        yield server


def together(server, signature, *inputs):
    model = next(iter(server.ready["models"]))
    connections = [server.connect() for _ in inputs]
    for connection, value in zip(connections, inputs, strict=True):
        body = json.dumps({"signature_name": signature, "inputs": value})
        connection.request("POST", f"/v1/models/{model}:predict", body)
    replies = [json.load(connection.getresponse()) for connection in connections]
    return [reply.get("outputs", reply) for reply in replies]


def test_requests_share_a_batch_and_each_gets_its_own_rows(batching):
    assert together(batching, "batch", [[1]], [[2], [3]], [[4]]) == [
        {"x": [[1]], "size": [4]},
        {"x": [[2], [3]], "size": [4, 4]},
        {"x": [[4]], "size": [4]},
    ]
    assert float(batching.metric("tfsmith_batch_rows_sum")) >= 4


def test_other_shapes_run_apart_and_grow_to_an_allowed_size(batching):
    assert together(batching, "batch", [[1]], [[2, 3]]) == [
        {"x": [[1]], "size": [2]},
        {"x": [[2, 3]], "size": [2]},
    ]


def test_a_bad_request_does_not_fail_its_neighbours(batching):
    first, bad, *others = together(batching, "pick", [0], [9], [1], [0])
    assert [first, *others] == [[5], [6], [5]]
    assert "is not in [0, 2)" in bad["error"]


def test_a_large_request_is_split_up_to_the_limit(batching):
    rows = [[n] for n in range(10)]
    split, refused = together(batching, "batch", rows, [[0]] * 11)
    assert split == {"x": rows, "size": [4] * 8 + [2] * 2}
    assert refused == {"error": "input 'x' has 11 rows, but max_batch_size is 10"}


def test_outputs_that_do_not_go_row_by_row_are_never_merged(batching):
    assert together(batching, "total", [1, 2], [10, 20]) == [3, 30]


def test_a_full_batching_queue_is_refused(batching):
    replies = together(batching, "batch", *([[0] * width] * 3 for width in range(1, 8)))
    assert ["queue" in reply.get("error", "") for reply in replies].count(True) == 2


def test_a_timeout_that_the_owner_sets_is_honoured(batching):
    start = time.monotonic()
    together(batching, "batch", [[1]])
    assert time.monotonic() - start >= 0.7


@pytest.mark.parametrize(
    ("signature", "inputs", "outputs"),
    [
        ("sort", [[9, 7], [2, 1]], [[7, 9], [1, 2]]),
        ("running_total", [[1, 2], [10, 20]], [[1, 3], [10, 30]]),
        ("centred", [[1, 3], [10, 30]], [[-1, 1], [-10, 10]]),
        ("unique", [[1] * 6], [[1]]),
        ("split", [["alice secret"], [""], ["bob"]], [["alice", "secret"], [], ["bob"]]),
    ],
)
def test_no_client_gets_anothers_values(padding, signature, inputs, outputs):
    assert together(padding, signature, *inputs) == outputs
    assert f"signature {signature!r} is not merged: " in padding.log


def test_padding_is_used_only_where_it_cannot_change_an_answer(padding):
    def batches():
        return float(padding.metric("tfsmith_batch_rows_count"))

    inputs, before = ([[1], [2]], [[3, 4, 5], [6, 7, 8]]), batches()
    assert together(padding, "double", *inputs) == [[[2], [4]], [[6, 8, 10], [12, 14, 16]]]
    assert batches() == before + 1
    assert together(padding, "row_sum", *inputs) == [[1, 2], [12, 21]]
    assert batches() == before + 3
    assert "signature 'row_sum' is not padded" in padding.log


def test_a_model_with_no_parameters_of_its_own_is_not_merged(padding):
    assert "scale version 3 is not merged, since it has no batching_params.pbtxt" in padding.log
    assert padding.factor("scale") == 3
