"""Runs beside real TensorFlow and tensorflow-serving-api: uses a server as their users do."""

import json
import sys

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

with open(sys.argv[1]) as stream:
    question = json.load(stream)
channel = grpc.insecure_channel(question["address"], [("grpc.enable_http_proxy", 0)])
predictions = prediction_service_pb2_grpc.PredictionServiceStub(channel)
models = model_service_pb2_grpc.ModelServiceStub(channel)
answer = {}


def request_for(model, x, **spec):
    request = predict_pb2.PredictRequest(model_spec={"name": model, **spec})
    request.inputs["x"].CopyFrom(tf.make_tensor_proto(x))
    return request


def echoed(name):
    if name == "string":
        sent = tf.constant([[b"", b"\xff\0"], [b"a" * 99, b"b"]])
    else:
        sent = tf.cast(tf.constant([[0, 1.5, 100], [7, 0.25, 3]]), name)
    reply = predictions.Predict(request_for("echo", sent, signature_name=name), 60).outputs["y"]
    parsed = tf.io.parse_tensor(reply.SerializeToString(), name)
    return np.array_equal(tf.make_ndarray(reply), sent) and np.array_equal(parsed, sent)


def code_of(method, request):
    try:
        method(request, 60)
    except grpc.RpcError as error:
        return error.code().name


answer["echoed"] = {name: bool(echoed(name)) for name in question["dtypes"]}

ones = np.ones((1, 2), np.float32)
answer["versions"] = []
for spec in ({}, {"version": {"value": 2}}, {"version_label": "stable"}):
    reply = predictions.Predict(request_for("scale", ones, **spec), 60)
    named = reply.model_spec
    answer["versions"].append(
        [named.name, named.version.value, named.signature_name, list(reply.outputs["y"].float_val)]
    )

first, context = tf.train.Example(), tf.train.Example()
first.features.feature["x"].float_list.value.append(0.5)
context.features.feature["bias"].int64_list.value.append(10)
alone = {"example_list": {"examples": [first]}}
shared = {"example_list_with_context": {"examples": [first, first], "context": context}}
classify, regress = ({"name": "forms", "signature_name": name} for name in ("classify", "regress"))
classifying = classification_pb2.ClassificationRequest(model_spec=classify, input=alone)
(found,) = predictions.Classify(classifying, 60).result.classifications
answer["classes"] = [[one.label, one.score] for one in found.classes]
regressing = regression_pb2.RegressionRequest(model_spec=regress, input=shared)
answer["values"] = [one.value for one in predictions.Regress(regressing, 60).result.regressions]
tasks = [
    {"model_spec": classify, "method_name": "tensorflow/serving/classify"},
    {"model_spec": regress, "method_name": "tensorflow/serving/regress"},
]
both = inference_pb2.MultiInferenceRequest(tasks=tasks, input=alone)
classified, regressed = predictions.MultiInference(both, 60).results
answer["both"] = [
    classified.classification_result.classifications[0].classes[0].label,
    regressed.regression_result.regressions[0].value,
]

scale = {"name": "scale"}
asked = get_model_metadata_pb2.GetModelMetadataRequest(
    model_spec=scale, metadata_field=["signature_def"]
)
signatures = get_model_metadata_pb2.SignatureDefMap()
assert predictions.GetModelMetadata(asked, 60).metadata["signature_def"].Unpack(signatures)
answer["input"] = signatures.signature_def["serving_default"].inputs["x"].name
status = models.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(model_spec=scale), 60)
answer["status"] = [
    [one.version, one.state == one.AVAILABLE] for one in status.model_version_status
]
answer["codes"] = [
    code_of(predictions.Predict, request_for("absent", ones)),
    code_of(predictions.Predict, request_for("scale", ones.astype(np.float64))),
    code_of(models.HandleReloadConfigRequest, model_management_pb2.ReloadConfigRequest()),
]

log = prediction_log_pb2.PredictionLog
with tf.io.TFRecordWriter(question["warm_up"]) as writer:
    for record in (
        log(classify_log={"request": classifying}),
        log(regress_log={"request": regressing}),
        log(multi_inference_log={"request": both}),
        log(predict_log={"request": request_for("any", ones, signature_name="batch")}),
    ):
        writer.write(record.SerializeToString())

with open(sys.argv[2], "w") as stream:
    json.dump(answer, stream)
