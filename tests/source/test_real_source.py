"""Real Bazel on TensorFlow 2.14.1's own source."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.toolchain

DEBIAN = ("2.14.1", "--from", "debian")
MAKE_MODEL = """
import numpy as np, tensorflow as tf
tf.keras.utils.set_random_seed(1)
layers = tf.keras.layers
model = tf.keras.Sequential([
    layers.Input((8, 8, 3), batch_size=1), layers.Conv2D(8, 3, activation="relu"),
    layers.MaxPool2D(), layers.Flatten(), layers.Dense(5, activation="softmax")])
open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_keras_model(model).convert())
np.savetxt("expected", model((np.arange(192, dtype="f") / 100).reshape(1, 8, 8, 3)).numpy())
"""
RUN_MODEL = r"""
#include <stdio.h>
#include "tensorflow/lite/c/c_api.h"
int main(void) {
  TfLiteModel* model = TfLiteModelCreateFromFile("model.tflite");
  TfLiteInterpreter* runner = TfLiteInterpreterCreate(model, NULL);
  if (TfLiteInterpreterAllocateTensors(runner)) return 1;
  float* input = TfLiteTensorData(TfLiteInterpreterGetInputTensor(runner, 0));
  for (int i = 0; i < 192; i++) input[i] = i / 100.f;
  if (TfLiteInterpreterInvoke(runner)) return 1;
  float* output = TfLiteTensorData(TfLiteInterpreterGetOutputTensor(runner, 0));
  for (int i = 0; i < 5; i++) printf("%.8f\n", output[i]);
}
"""


@pytest.mark.slow
def test_the_scanner_test_passes(cli):
    ran = cli("test", *DEBIAN, "tensorflow/tsl/platform/scanner_test.cc", "--json")
    (outcome,) = ran.json["tests"]
    assert outcome["label"] == "//tensorflow/tsl/platform:scanner_test"
    assert (outcome["status"], outcome["cases"]) == ("passed", 17)


@pytest.mark.parametrize(
    ("label", "repository"),
    [("@curl//:curl", "curl"), ("@llvm-project//mlir:IR", "llvm-project")],
)
def test_a_label_that_needs_more_than_the_pins_is_refused_by_name(cli, label, repository):
    ran = cli("build", *DEBIAN, "--target", label, "--json", status=2)
    assert ran.ids == ["debian-cannot-build"]
    assert f"repository {repository}," in ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiler", [(), ("--compiler", "gcc=12")])
def test_the_lite_library_agrees_with_tensorflow(cli, tensorflow, compiler):
    result = cli("build", *DEBIAN, "--target", "lite", "-o", "lite", "--json", *compiler).json
    said = "TensorFlow Lite 2.14.1: 3 * [1, 14] = [3, 42], computed by the XNNPACK delegate"
    assert result["verified"] == said
    subprocess.run([tensorflow("2.14.1"), "-c", MAKE_MODEL], check=True)
    Path("run.c").write_text(RUN_MODEL)
    link = "cc run.c -Ilite/include -Llite/lib -Wl,-rpath,lite/lib -ltensorflowlite_c"
    subprocess.run(link.split(), check=True)
    found = [float(word) for word in subprocess.check_output(["./a.out"]).split()]
    expected = [float(word) for word in Path("expected").read_text().split()]
    assert found == pytest.approx(expected, abs=1e-5)

    cli("sdk", "--from-build", "lite", "-o", "sdk")
    subprocess.run("cmake -S sdk/example -B made && cmake --build made", shell=True, check=True)
    inputs = [str(number / 100) for number in range(192)]
    said = subprocess.check_output(["made/predict_lite", "model.tflite", *inputs])
    assert [float(word) for word in said.split()] == pytest.approx(expected, abs=1e-4)
