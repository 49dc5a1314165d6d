"""Declared shapes are only hints, and a shape that XNNPACK refuses is no reason to fail."""

import numpy as np
import pytest

import hosts
from tflite_hosts import NO_XNNPACK, Interpreted, targets
from tflite_models import Builder

CPU = {"policy": "cpu"}
PLANNED = {"policy": "coverage", "planning": "wait", "spot_check_share": 1}
SIM = {"backends": "sim:generic", **PLANNED}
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


def test_the_built_in_kernels_take_over_what_xnnpack_refuses():
    """XNNPACK accepts a reshape to rank 7 as it stands in the file, and then cannot prepare it."""
    m = Builder()
    y = m.op("RESHAPE", [m.input((12,))], (12,), new_shape=[1, 1, 2, 1, 1, 1, 6])
    model = m.finish(m.op("TANH", [y], (12,)))
    ours = Interpreted(model, CPU)
    x = np.linspace(-1, 1, 12, dtype="float32")
    assert hosts.worst_error(ours.run([x]), [np.tanh(x).reshape(1, 1, 2, 1, 1, 1, 6)]) < 1e-6
    assert targets(ours.report()) == ["cpu", "cpu"]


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
