import numpy as np
import pytest
import saved_models
import servers

pytestmark = pytest.mark.toolchain

KINDS = ("classic", "portable", "text", "keras", "v1")


def agree(found, expected):
    if np.asarray(expected).dtype.kind == "f":
        return np.shape(found) == np.shape(expected) and np.allclose(found, expected, 1e-5, 1e-6)
    return found == expected


@pytest.mark.parametrize("release", ["2.14.1", "2.22.0"])
def test_answers_equal_tensorflows_own(release, tmp_path):
    saved = {kind: saved_models.make(kind, release) for kind in KINDS}
    config = tmp_path / "models.config"
    config.write_text(servers.config_of(**{kind: saved[kind].path.parent for kind in KINDS}))
    (library,) = saved["classic"].ops
    copy = tmp_path / "copy.so"
    copy.write_bytes(library.read_bytes())
    # One library twice, one op as source, and tensorflow-text's from the environment.
    ops = ["--ops", library, "--ops", copy, "--ops", saved_models.PORTABLE]
    with servers.serving(
        "--model_config_file", config, *ops, python=saved["text"].python
    ) as server:
        for kind, model in saved.items():
            for _ in range(3):  # the first runs in a thread; later ones may not
                outputs = server.ask(f"{kind}:predict", {"inputs": model.inputs})["outputs"]
                if len(model.outputs) == 1:
                    outputs = dict.fromkeys(model.outputs, outputs)
                assert outputs.keys() == model.outputs.keys()
                assert all(agree(outputs[key], model.outputs[key]) for key in outputs), kind
