"""Simulators take a float model in int8 only through the quantiser, as their devices would."""

import json

import numpy as np
import pytest

import hosts
import onnx_models
from test_quantize import (
    BOTH,
    convnet,
    cosine_on,
    in_int8,
    photos,
    serve,
    share_on,
    with_a_sensitive_layer,
    write_samples,
)
from test_rknn import toolkit  # noqa: F401
from trials import Trial, chain

GENERIC = {"backends": "sim:generic", "policy": "coverage", "pin": ""}
NO_FLOATS = "an int8 mode computes no floats"


def with_a_sensitive_classifier():
    """The third layer reads only the quiet features of a tensor that has a loud one."""
    b = onnx_models.Builder()
    x = b.op("Tanh", b.op("MatMul", b.input([1, 32]), b.weights(32, 32)))
    loud, deaf = b.weights(32, 32), b.weights(32, 32)
    loud[:, 0] *= 300
    deaf[0] = 0
    x = b.op("Tanh", b.op("MatMul", b.op("Relu", b.op("MatMul", x, loud)), deaf))
    return b.finish(b.op("MatMul", x, b.weights(32, 10))).SerializeToString()


def refusals(trial):
    return {
        node["targets"]["sim/int8"]["text"] for node in trial.report["nodes"] if "targets" in node
    }


@pytest.mark.parametrize(
    ("model", "takes"),
    [
        (chain(), False),
        (chain(kind="float16"), False),
        (onnx_models.convnet(), False),
        (chain(kind="int8"), True),
        (onnx_models.quantized_convnet(), True),
    ],
    ids=["float", "float16 weights", "onnx", "int8", "qdq"],
)
def test_an_int8_mode_computes_no_floats(model, takes):
    trial = Trial(model, **GENERIC, max_error=0.5, tolerance=0.02).call()
    assert refusals(trial) == {"" if takes else NO_FLOATS}
    assert set(trial.targets) == {"sim/int8" if takes else "sim/fp16"}


def test_conversions_around_a_layer_do_not_make_its_float_weights_int8():
    b = onnx_models.Builder()
    steps = np.float32(0.05), np.int8(0)

    def rounded(x):
        return b.op("DequantizeLinear", b.op("QuantizeLinear", x, *steps), *steps)

    model = b.finish(rounded(b.op("MatMul", rounded(b.input([4, 16])), b.weights(16, 16))))
    trial = Trial(model, **GENERIC, tolerance=0.1).call()
    (layer,) = (node for node in trial.report["nodes"] if node["op"] == "MatMul")
    assert layer["targets"]["sim/int8"]["text"] == NO_FLOATS


@BOTH
@pytest.mark.parametrize(("profile", "target"), [("generic", "sim/int8"), ("ethos-u55", "sim")])
def test_the_quantiser_brings_a_float_model_to_an_int8_mode(suffix, tmp_path, profile, target):
    trial = serve(convnet(suffix), tmp_path, **{**GENERIC, "backends": f"sim:{profile}"})
    assert set(trial.targets) == {target}
    assert len(in_int8(trial.report)) == len(trial.targets)


def test_sensitive_layers_leave_the_int8_mode_for_float16(tmp_path):
    slow_floats = json.dumps([{"ops": ["Conv"], "modes": ["fp16"], "efficiency": 1e-5}])
    options = {**GENERIC, "sim.rules": slow_floats}
    trial = serve(with_a_sensitive_layer(), tmp_path, tolerance=0.14, **options)
    for node in trial.report["nodes"]:
        is_quantized = "quantisation" in node["rewrites"]
        assert node["target"] == ("sim/int8" if is_quantized else "sim/fp16")
    assert in_int8(trial.report) and not {"loud", "deaf"} & set(in_int8(trial.report))


def test_without_the_quantiser_the_advice_names_the_int8_mode():
    trial = Trial(chain(), **GENERIC, tolerance=0.02).call()
    (advice,) = trial.report["advice"]
    assert "with quantize=int8 and real samples, sim/int8 could take" in advice["text"]


def test_a_device_that_gets_nothing_in_int8_is_not_blamed_for_lacking_floats(tmp_path):
    model = convnet("tflite")
    options = {"quantize": "int8", "samples": write_samples(tmp_path / "samples", model)}
    trial = Trial(model, backends="sim:ethos-u55", max_error=1e-5, **options).call()
    assert set(trial.targets) == {"cpu"}
    assert "must stay in float" in trial.report["backends"][1]["unused"]["text"]
    assert "must stay in float" in trial.events("accepts_nothing")[0]["text"]


def test_the_labels_bound_what_quantisation_may_cost(tmp_path):
    """The labels are the float model's own answers, and the usual budget is out of the way."""
    model = with_a_sensitive_classifier()
    samples, truth = write_samples(tmp_path / "samples", model, 30), tmp_path / "truth.tsv"
    alone = hosts.load(model)
    tops = {file.stem: alone.run([np.load(file)])[0].argmax() for file in samples.iterdir()}
    truth.write_text("".join(f"{name}\t{top}\n" for name, top in tops.items()))
    options = {"backends": "sim:ethos-u55", "policy": "coverage", "quantize": "int8"}
    options |= {"samples": samples, "truth": truth, "max_error": 5, "min_top1_agreement": 0}
    loose, tight = (
        Trial(model, tolerance=5, max_accuracy_drop=drop, **options).call() for drop in (1, 0.1)
    )
    assert loose.region["truth"]["plan"] < 0.9 <= tight.region["truth"]["plan"]
    assert 0 < len(in_int8(tight.report)) < len(in_int8(loose.report))


def run_on_rockchip(options, model, samples, unseen):
    ours = hosts.load(model, {**options, "quantize": "int8", "samples": samples})
    assert 0.99 <= cosine_on(ours, hosts.load(model), unseen) < 1
    report = ours.report()
    assert share_on(report, "rknn") == 1 and len(in_int8(report)) > 0.8 * len(report["nodes"])
    assert report["counters"]["planned_runs"] >= len(unseen) - 1


@pytest.mark.vendors
def test_a_float_tflite_model_runs_in_int8_on_rockchips_simulator(toolkit, shared, tmp_path):  # noqa: F811
    samples = tmp_path / "samples"
    unseen = photos(shared, samples, (32, 32), lambda pixels: pixels)
    run_on_rockchip(toolkit, shared / "models/tflite/mlperf_resnet8_fp32.tflite", samples, unseen)


@pytest.mark.vendors
def test_a_float_onnx_model_runs_in_int8_on_rockchips_simulator(toolkit, shared, tmp_path):  # noqa: F811
    """One of the six judging photos changes class there, so the default budget leads to fp16."""
    samples, model = tmp_path / "samples", shared / "models/onnx/mobilenet_v2_035_128_fp32.onnx"
    unseen = photos(shared, samples, (128, 128), lambda pixels: pixels / 127.5 - 1, planar=True)
    run_on_rockchip({**toolkit, "min_top1_agreement": 0.8}, model, samples, unseen)
