"""Wrong answers that one relative error for each output would pass, through the real hosts."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tflite_models import Builder
from trials import Trial, chain

COVERAGE = {"policy": "coverage", "spot_check_share": 0}


def node(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def onnx_model(nodes, inputs, outputs, **constants):
    """Inputs are floats of the given shapes, and outputs are (type, shape)."""
    graph = helper.make_graph(
        nodes,
        "judged",
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in inputs.items()],
        [helper.make_tensor_value_info(k, *v) for k, v in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def weights(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def off_cpu(trial):
    return {n["op"] for n in trial.report["nodes"] if n["target"] not in ("cpu", "host")}


def judged(trial):
    return {each["name"]: each for each in trial.region["accuracy"]["outputs"]}


def test_boxes_do_not_hide_the_scores_that_share_their_output():
    nodes = [
        node("Sigmoid", "z", "scores"),
        node("Mul", "x side", "boxes"),
        node("Concat", "boxes scores", "joined", axis=1),
        node("Transpose", "joined", "y", perm=[0, 2, 1]),
    ]
    inputs, outputs = {"x": [1, 4, 3], "z": [1, 2, 3]}, {"y": (TensorProto.FLOAT, [1, 3, 6])}
    model = onnx_model(nodes, inputs, outputs, side=np.float32(1e5))
    trial = Trial(model, "zero op=Sigmoid", **COVERAGE).serve()
    assert off_cpu(trial) == {"Mul", "Concat", "Transpose"}
    assert set(judged(trial)) == {"y/boxes", "y/scores"}


def test_a_tflite_output_has_parts_too():
    m = Builder("float32")
    x = m.input((1, 6))
    boxes = m.op("MUL", [x, m.constant(np.full((1, 6), 1e5, np.float32))], x.shape)
    scores = m.op("LOGISTIC", [x], x.shape)
    model = m.finish(m.op("CONCATENATION", [boxes, scores], (1, 12), axis=1))
    assert Trial(model, "scale size=0.1 op=LOGISTIC", **COVERAGE).serve().on_cpu() == [1]


def test_noise_on_the_scale_of_loud_channels_does_not_pass_on_quiet_ones():
    nodes = [node("Tanh", "x", "t"), node("Mul", "t scales", "y")]
    scales = np.float32([640, 640, 640, 640, 1, 1])
    model = onnx_model(nodes, {"x": [64, 6]}, {"y": (TensorProto.FLOAT, [64, 6])}, scales=scales)
    assert off_cpu(Trial(model, "noise size=0.0002 op=Mul", **COVERAGE).serve()) == {"Tanh"}


@pytest.mark.parametrize(("noise", "stays"), [(0.0004, set()), (0.000001, {"Add"})])
def test_logits_are_judged_by_their_spread(noise, stays):
    nodes = [node("Tanh", "x", "t"), node("Add", "t offset", "y")]
    outputs = {"y": (TensorProto.FLOAT, [1, 100])}
    model = onnx_model(nodes, {"x": [1, 100]}, outputs, offset=np.float32(-70))
    trial = Trial(model, f"noise size={noise} op=Add", **COVERAGE).serve()
    assert off_cpu(trial) == {"Tanh", *stays}


def test_a_small_integer_table_does_not_loosen_a_float_budget():
    nodes = [
        node("Gather", "table at", "picked"),
        node("Cast", "picked", "factor", to=TensorProto.FLOAT),
        node("Tanh", "x", "t"),
        node("Mul", "t factor", "y"),
    ]
    constants = {"table": np.ones(16, np.uint8), "at": np.array([3])}
    model = onnx_model(nodes, {"x": [1, 64]}, {"y": (TensorProto.FLOAT, [1, 64])}, **constants)
    trial = Trial(model, "scale size=0.02 op=Tanh", **COVERAGE).serve()
    assert "Tanh" not in off_cpu(trial)
    assert judged(trial)["y"]["budget"] == 0.0005


@pytest.mark.parametrize(("noise", "stays"), [(0.0002, True), (0.5, False)])
def test_near_ties_in_a_top_k_pass_and_other_winners_do_not(noise, stays):
    nodes = [node("MatMul", "x w", "scores"), node("TopK", "scores k", "best which")]
    outputs = {"which": (TensorProto.INT64, [8, 50])}
    model = onnx_model(nodes, {"x": [8, 16]}, outputs, w=weights(16, 500), k=np.array([50]))
    trial = Trial(model, f"noise size={noise} op=MatMul", **COVERAGE)
    errors = [trial.error() for _ in range(16)]
    assert ("MatMul" in off_cpu(trial.settle())) == stays
    assert any(errors) == stays


def test_a_fault_late_in_the_samples_folder_is_found_before_any_call(tmp_path):
    trial = Trial(chain())
    for number in range(40):
        [values] = trial.inputs()
        np.save(tmp_path / f"{number:02}.npy", values * (1000 if number == 37 else 1))
    assert Trial(chain(), samples=tmp_path, **COVERAGE).call().region["state"] == "serving"
    faulty = Trial(chain(), "zero index=0 above=200", samples=tmp_path, **COVERAGE).call()
    assert faulty.on_cpu() == [0]
    assert faulty.region["accuracy"]["real_samples"] >= 39


def test_samples_that_a_search_has_used_do_not_spare_a_plan_its_probation(tmp_path):
    trial = Trial(chain())
    for number in range(7):
        np.save(tmp_path / f"{number}.npy", trial.inputs()[0] / 2)
    assert Trial(chain(), samples=tmp_path, **COVERAGE).call().region["state"] == "serving"
    cured = Trial(chain(), "wrong op=TANH", samples=tmp_path, **COVERAGE).call()
    assert cured.region["state"] == "probation"
    assert cured.serve().on_cpu() == [2]


def in_series(regions):
    """TANH nodes, each followed by an op that stays with the host."""
    m = Builder("float32")
    x = m.input((1, 32))
    for _ in range(regions):
        x = m.op("TANH", [x], x.shape)
        x = m.op("STABLEHLO_ADD", [x, x], x.shape)
    return m.finish(x)


def test_regions_in_series_share_a_limit_that_is_not_called_met():
    options = {**COVERAGE, "max_error": 0.01, "strict": True, "tolerance": 0.01}
    assert off_cpu(Trial(in_series(4), "scale size=0.009", **options).call(12)) == set()
    trial = Trial(in_series(4), "scale size=0.002", **options).call(12)
    assert trial.targets.count("sim") == 4
    [limit] = trial.report["limits"]
    assert limit["met"] is None and limit["value"] == pytest.approx(0.008, rel=0.01)


def test_a_limit_on_the_models_own_outputs_is_verified():
    trial = Trial(chain(), "scale size=0.002 op=TANH", max_error=0.01, tolerance=0.01, **COVERAGE)
    assert [limit["met"] for limit in trial.call(2).report["limits"]] == [True]
