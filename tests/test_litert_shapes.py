"""Declared shapes are only hints, and a shape that XNNPACK refuses is no reason to fail."""

import json

import numpy as np
import pytest

import hosts
import npu_deputy
import tflite_old_host
from tflite_hosts import NO_XNNPACK, Interpreted, targets
from tflite_models import VALID, Builder

CPU = {"policy": "cpu"}
PLANNED = {"policy": "coverage", "planning": "wait", "spot_check_share": 1}
SIM = {"backends": "sim:ideal", **PLANNED}
OPENVINO = {"backends": "openvino", **PLANNED}
RANK_SEVEN = (1, 1, 2, 1, 1, 3, 6)


def dense_layer(shape):
    m = Builder()
    weights = m.random.normal(size=(4, 6)).astype("float32")
    out = (*shape[:-1], 4)
    y = m.op("FULLY_CONNECTED", [m.input(shape), weights, None], out, keep_num_dims=True)
    return m.finish(m.op("TANH", [y], out)), lambda x: np.tanh(x @ weights.T)


@pytest.mark.parametrize("declared", [(1, 6), RANK_SEVEN])
@pytest.mark.parametrize("options", [CPU, SIM, {**SIM, "pin": "op:TANH=cpu"}])
def test_a_rank_beyond_xnnpack_is_answered(options, declared):
    """The host keeps XNNPACK, so that the standby starts on it."""
    model, right = dense_layer(declared)
    ours = Interpreted(model, options)
    shapes = [RANK_SEVEN, RANK_SEVEN, RANK_SEVEN, (5, 6), (2, 1, 1, 1, 1, 1, 6), RANK_SEVEN]
    for seed, shape in enumerate(shapes):
        (x,) = ours.random_inputs(seed, [shape])
        assert hosts.worst_error(ours.run([x]), [right(x)]) < 5e-3
    report = ours.report()
    assert "host" not in targets(report)
    assert report["counters"]["runs"] == len(shapes)
    assert report["counters"]["fallbacks"] == 0
    assert not report["regions"][0].get("problem")


def test_an_axis_from_the_end_follows_a_new_rank():
    m = Builder()
    x = m.input((2, 3))
    y = m.op("CONCATENATION", [x, m.op("NEG", [x], (2, 3))], (2, 6), axis=-1)
    ours = Interpreted(m.finish(y, m.op("MEAN", [y, [-1]], (2,))), CPU)
    for shape in [(2, 3), (3, 3, 3), (4,), (2, 3)]:
        (x,) = ours.random_inputs(0, [shape])
        joined, mean = ours.run([x])
        assert np.array_equal(joined, np.concatenate([x, -x], -1))
        assert mean.shape == shape[:-1]


def pooling():
    m = Builder()
    window = {"filter_width": 3, "filter_height": 3, "stride_w": 2, "stride_h": 2, "padding": VALID}
    return m.finish(m.op("MAX_POOL_2D", [m.input((1, 5, 5, 4))], (1, 2, 2, 4), **window))


def test_an_empty_batch_that_xnnpack_refuses_is_answered():
    ours, alone = Interpreted(pooling(), CPU), Interpreted(pooling(), **NO_XNNPACK)
    for batch in (0, 2, 0, 1) * 8:
        inputs = [np.random.default_rng(0).normal(size=(batch, 5, 5, 4)).astype("float32")]
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) == 0


@pytest.mark.parametrize("settings", [{}, NO_XNNPACK])
def test_a_window_larger_than_its_input_gives_what_the_hosts_kernels_give(settings):
    ours, alone = (Interpreted(pooling(), each, **settings) for each in (CPU, None))
    inputs = alone.random_inputs(0, [(1, 1, 1, 4)])
    assert ours.run(inputs)[0].shape == alone.run(inputs)[0].shape


@pytest.mark.parametrize("kernels", ["xnnpack", "builtin"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_slice_to_the_end_follows_a_resize(kernels, dtype):
    """LiteRT's own SLICE believes its output's declared shape, unless the signature is open."""
    m = Builder()
    y = m.op("SLICE", [m.input((3, 4), dtype), [1, 0], [-1, 2]], m.tensor((1, 2), dtype))
    m.graph.tensors[y.index].shapeSignature = [-1, 2]
    ours = Interpreted(m.finish(y), {**CPU, "cpu.kernels": kernels})
    for shape in [(3, 4), (6, 4), (2, 3)]:
        (x,) = ours.random_inputs(0, [shape])
        assert np.array_equal(ours.run([x])[0], x[1:, :2])
    assert targets(ours.report()) == ["cpu"]


MISDECLARATIONS = {
    "smaller": lambda shape: [1] * len(shape),
    "larger": lambda shape: [size + 3 for size in shape],
    "no rank": lambda shape: [],
    "lower rank": lambda shape: shape[1:],
    "higher rank": lambda shape: [2, *shape],
    "empty": lambda shape: [0, *shape[1:]],
}


def network(misdeclare):
    """Every tensor that a node makes is misdeclared, its unpacked weights and its output too."""
    m = Builder("float16")
    x = m.conv(m.input((1, 6, 6, 4)), 8)
    x = m.op("CONCATENATION", [x, m.op("TANH", [x], x.shape)], (1, 6, 6, 16), axis=-1)
    x = m.op("MEAN", [m.conv(x, 8, stride=2), [1, -2]], (1, 8))
    y = m.op("SOFTMAX", [m.dense(x, 5)], (1, 5), beta=1.0)
    for node in m.graph.operators:
        entry = m.graph.tensors[node.outputs[0]]
        entry.shape = misdeclare(entry.shape)
    return m.finish(y)


@pytest.mark.parametrize("options", [SIM, OPENVINO], ids=["sim", "openvino"])
@pytest.mark.parametrize("kind", MISDECLARATIONS)
def test_a_misdeclared_model_answers_rightly_and_gets_a_plan(kind, options):
    model = network(MISDECLARATIONS[kind])
    ours, alone = Interpreted(model, options), Interpreted(model, **NO_XNNPACK)
    for seed in range(3):
        inputs = alone.random_inputs(seed)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < 0.02
    report = ours.report()
    assert "host" not in targets(report)
    convolutions = [node["target"] for node in report["nodes"] if node["op"] == "CONV_2D"]
    assert "cpu" not in convolutions
    assert report["counters"]["fallbacks"] == 0


@pytest.mark.parametrize("kind", MISDECLARATIONS)
def test_a_region_after_a_misdeclared_tensor_of_the_hosts_is_claimed(kind):
    model = network(MISDECLARATIONS[kind])
    ours = Interpreted(model, {**SIM, "exclude_ops": "op:TANH"}, **NO_XNNPACK)
    alone = Interpreted(model, **NO_XNNPACK)
    inputs = alone.random_inputs()
    assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < 0.02
    assert [node["op"] for node in ours.report()["nodes"] if node["target"] == "host"] == ["TANH"]


def test_the_old_host_corrects_shapes_and_shows_sparse_weights_too(tmp_path):
    m = Builder()
    x = m.op("RELU", [m.conv(m.input((1, 6, 6, 4)), 8)], (1, 6, 6, 8))
    same = m.op("RESHAPE", [x, m.op("SHAPE", [x], m.tensor((4,), "int32"), out_type=2)], x.shape)
    inputs = [same, m.densified(m.pruned((4, 1, 1, 8), block=4), blocks={3: 4}), [0.5] * 4]
    y = m.op("CONV_2D", inputs, (1, 6, 6, 4), stride_w=1, stride_h=1)
    alone = Interpreted(m.finish(y))
    m.graph.tensors[same.index].shape = [3]
    model, call, report = (tmp_path / name for name in ("model.tflite", "call.npz", "report.json"))
    model.write_bytes(m.finish(y))
    given = alone.random_inputs()
    np.savez(call, *given)
    library = npu_deputy.delegate_path()
    tflite_old_host.call("run", library=library, model=model, calls=[call], report=report)
    assert hosts.worst_error(list(np.load(call).values()), alone.run(given)) < 1e-6
    assert targets(json.loads(report.read_text())) == ["cpu", "cpu", "host", "host", "cpu", "cpu"]
