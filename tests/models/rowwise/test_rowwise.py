"""The proof that a signature goes row by row, against what real TensorFlow computes."""

import base64
from pathlib import Path

import msgspec
import pytest
import saved_models

from tfsmith import process
from tfsmith.models import rowwise
from tfsmith.models.graphs.graph import Graph
from tfsmith.runtime import messages

pytestmark = pytest.mark.toolchain

SCRIPT = Path(__file__).with_name("random_graphs_script.py")
RULES = msgspec.toml.decode(Path(rowwise.__file__).with_name("ops.toml").read_bytes())["rules"]
USUAL = ("dense", "convolutional", "embedding", "attention", "two_towers", "recurrent")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("release", "seeds"),
    [("2.22.0", (-1, 80)), slow("2.22.0", (80, 900)), slow("2.14.1", (0, 300))],
)
def test_a_signature_that_is_merged_answers_as_it_does_alone(tensorflow, release, seeds):
    ops = {rule: names.split() for rule, names in RULES["arithmetic"].items()}
    binary = [op for op in ops["broadcasting"] + ops["on_sizes"] if op != "SelectV2"]
    question = {"unary": ops["each_element"], "binary": binary}
    examples = process.ask(
        tensorflow(release), SCRIPT, {**question, "seeds": seeds}, list, what="making graphs"
    )
    merged, wrongly, safe, unsafe = 0, [], 0, 0
    for example in examples:
        graph = base64.b64decode(example["graph"])
        meta = messages.message("tensorflow.MetaGraphDef").FromString(graph)
        for name, unchanged in example["unchanged"].items():
            proved = not rowwise.why_not(meta, name)
            merged, safe, unsafe = merged + proved, safe + unchanged, unsafe + (not unchanged)
            wrongly += [(example["seed"], name)] * (proved and not unchanged)
    assert wrongly == []
    assert unsafe > len(examples) and merged > safe / 2


@pytest.mark.parametrize(
    ("release", "kinds"), [("2.22.0", USUAL), slow("2.14.1", USUAL), slow("2.22.0", ("resnet",))]
)
def test_usual_keras_models_are_merged(release, kinds):
    folder = saved_models.keras_models(release, *kinds)
    reasons = {k: rowwise.why_not(Graph(folder / k, None).meta, "serving_default") for k in kinds}
    assert reasons == dict.fromkeys(kinds)
