"""Sparse weights, in each encoding that LiteRT takes."""

import numpy as np
import pytest

import hosts
from tflite_hosts import NO_XNNPACK, Interpreted, targets
from tflite_models import SAME, Builder

CPU = {"policy": "cpu"}
PLANNED = {"policy": "coverage", "planning": "wait"}
LAYOUTS = {
    "rows": {},
    "all dense": {"compressed": ()},
    "all compressed": {"compressed": (0, 1, 2, 3)},
    "columns": {"order": (3, 1, 2, 0)},
    "blocks along rows": {"blocks": {3: 4}, "index_type": "Uint16"},
    "square blocks": {"blocks": {0: 2, 3: 4}, "compressed": (0, 3), "index_type": "Uint8"},
    "blocks by columns": {"blocks": {0: 4}, "order": (3, 2, 1, 0)},
}


def assert_one_region(report):
    assert "host" not in targets(report)
    assert len(report["regions"]) == 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_decodes_to_its_values(layout, dtype):
    m = Builder()
    values = m.pruned((8, 2, 3, 8), dtype)
    weights = m.densified(values, 0.5 if dtype == "int8" else None, **LAYOUTS[layout])
    if dtype == "int8":
        weights, values = m.op("DEQUANTIZE", [weights], values.shape, version=2), values * 0.5
    model = m.finish(m.op("ADD", [m.input(values.shape), weights], values.shape))
    ours = Interpreted(model, CPU)
    zeros = [np.zeros(values.shape, "float32")]
    assert np.array_equal(Interpreted(model).run(zeros)[0], values)
    assert np.array_equal(ours.run(zeros)[0], values)
    assert_one_region(ours.report())


def pruned_network(dtype):
    """Its first convolution and its pool let XNNPACK use its sparse kernels in between."""
    m = Builder("int8" if dtype == "int8" else "float32")
    x = m.input((1, 16, 16, 3))
    x = m.conv(m.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]], (1, 18, 18, 3)), 16, 3, 2, 1)
    for _ in range(3):
        scale = 1 / 128 if dtype == "int8" else None
        weights = m.densified(m.pruned((16, 1, 1, 16), dtype), scale)
        bias = m.constant(np.zeros(16, "int32" if scale else "float32"), scale=scale and scale / 32)
        inputs = [m.depthwise(x), weights, bias]
        x = m.op("CONV_2D", inputs, x.shape, padding=SAME, stride_w=1, stride_h=1)
    return m.finish(m.op("MEAN", [x, [1, 2]], (1, 1, 1, 16), keep_dims=True), x)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_pruned_network_is_one_region_with_the_hosts_own_answers(dtype):
    ours, alone = (Interpreted(pruned_network(dtype), each) for each in (CPU, None))
    for shape in [None, [(2, 8, 24, 3)]]:
        inputs = alone.random_inputs(0, shape)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) == 0
    assert_one_region(ours.report())


def sparse_dense_layer(kind, block):
    m = Builder("int8" if kind == "int8" else "float32")
    values = m.pruned((8, 64), "float32" if kind == "float32" else "int8", block)
    scale = None if kind == "float32" else 1 / 256
    weights = m.sparse(values, blocks={1: block} if block > 1 else None, scale=scale)
    y = m.op("FULLY_CONNECTED", [m.input((2, 64)), weights, None], (2, 8), version=8)
    return m.finish(m.op("RELU", [y], (2, 8)))


DENSE_LAYERS = [("float32", 1), ("float32", 4), ("dynamic", 16), ("int8", 16)]


@pytest.mark.parametrize(("kind", "block"), DENSE_LAYERS)
def test_a_dense_layer_reads_sparse_weights_itself(kind, block):
    ours, alone = (Interpreted(sparse_dense_layer(kind, block), each) for each in (CPU, None))
    inputs = alone.random_inputs()
    wanted = alone.run(inputs)
    assert len(np.unique(wanted)) > 3
    assert hosts.worst_error(ours.run(inputs), wanted) == 0
    assert_one_region(ours.report())


@pytest.mark.parametrize("backend", ["sim:generic", "openvino"])
@pytest.mark.parametrize(
    "model",
    [pruned_network("float16"), sparse_dense_layer("float32", 1), sparse_dense_layer("float32", 4)],
    ids=["convolutions", "dense layer", "dense layer in blocks"],
)
def test_backends_run_sparse_layers(model, backend):
    ours, alone = Interpreted(model, {"backends": backend, **PLANNED}), Interpreted(model)
    inputs = alone.random_inputs()
    assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < 0.02
    layers = [node for node in ours.report()["nodes"] if node["op"][:4] in ("CONV", "FULL")]
    assert layers
    assert [node for node in layers if node["target"] in ("cpu", "host")] == []


@pytest.mark.parametrize("excluded", ["op:DENSIFY", "op:CONV_2D", "op:DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("settings", [{}, NO_XNNPACK])
def test_sparse_weights_may_stay_with_the_host(excluded, settings):
    model = pruned_network("float16")
    ours, alone = (
        Interpreted(model, {**CPU, "exclude_ops": excluded}, **settings),
        Interpreted(model),
    )
    inputs = alone.random_inputs()
    assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < 1e-5


def test_weights_that_are_all_zero_are_claimed():
    m = Builder()
    weights = m.densified(np.zeros((4, 4), "float32"), compressed=())
    ours = Interpreted(m.finish(m.op("ADD", [m.input((4, 4)), weights], (4, 4))), CPU)
    inputs = ours.random_inputs()
    assert hosts.worst_error(ours.run(inputs), inputs) == 0
    assert_one_region(ours.report())


@pytest.mark.parametrize("damage", ["index", "segment", "short", "values", "size", "order"])
def test_a_damaged_encoding_is_left_to_the_host(damage):
    m = Builder()
    weights = m.densified(np.eye(4, dtype="float32"))
    entry = m.graph.tensors[0]
    rows, columns = entry.sparsity.dimMetadata
    if damage == "index":
        columns.arrayIndices.values[1] = 4
    elif damage == "segment":
        columns.arraySegments.values[-1] = 5
    elif damage == "short":
        columns.arraySegments.values.pop()
    elif damage == "values":
        m.model.buffers[entry.buffer].data = np.zeros(12, np.uint8)
    elif damage == "size":
        rows.denseSize = 5
    else:
        entry.sparsity.traversalOrder = [1, 1]
    ours = Interpreted(m.finish(m.op("ADD", [m.input((4, 4)), weights], (4, 4))), CPU)
    assert "do not fit" in ours.report()["nodes"][0]["reason"]["text"]
