"""Models of a chosen size, whose memory is in their weights or in their tensors."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tflite_models import Builder

MB = 1 << 20
ROWS = 4
# An ONNX model has its weights in a file of their own, unless it is "inline".
FORMS = ("onnx", "inline", "tflite")


def _dense_layers(megabytes, seed):
    """Square weights of about that size in all. The layers keep their inputs' scale."""
    width = 2048 if megabytes >= 128 else 512
    random = np.random.default_rng(seed)
    for _ in range(round(megabytes * MB / (4 * width * width))):
        yield random.standard_normal((width, width), np.float32) * np.float32((2 / width) ** 0.5)


def _save_onnx(path, nodes, shape, weights, is_inline):
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name in (nodes[0].input[0], nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    data = path.with_suffix(".data")
    data.unlink(missing_ok=True)  # It would be appended to.
    onnx.save(model, path, save_as_external_data=not is_inline, location=data.name)


def with_weights(folder, form, megabytes, seed=0):
    """Writes a stack of dense layers, and gives its path."""
    path = folder / f"weights-{form}-{megabytes}.{'tflite' if form == 'tflite' else 'onnx'}"
    layers = list(_dense_layers(megabytes, seed))
    shape = (ROWS, len(layers[0]))
    if form == "tflite":
        m = Builder("float32")
        x = m.input(shape)
        for layer in layers:
            x = m.op("RELU", [m.op("FULLY_CONNECTED", [x, m.constant(layer), None], shape)], shape)
        path.write_bytes(m.finish(x))
        return path
    nodes = []
    for i in range(len(layers)):
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"m{i}"]))
        nodes.append(helper.make_node("Relu", [f"m{i}"], [f"x{i + 1}"]))
    weights = [numpy_helper.from_array(layer, f"w{i}") for i, layer in enumerate(layers)]
    _save_onnx(path, nodes, shape, weights, form == "inline")
    return path


def deep_chain(folder, layers, megabytes):
    """Writes an ONNX model in which each layer makes a tensor of that size from the one before."""
    path = folder / "deep.onnx"
    nodes = [
        helper.make_node(("Abs", "Neg")[i % 2], [f"x{i}"], [f"x{i + 1}"]) for i in range(layers)
    ]
    _save_onnx(path, nodes, (megabytes * MB // (4 * 64), 64), [], True)
    return path


def with_tensors(folder, form, megabytes):
    """Writes a model whose input, output and two inner tensors are of that size together."""
    path = folder / f"tensors-{megabytes}.{form}"
    shape = (megabytes * MB // (4 * 4 * 64), 64)
    layer = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0].astype(np.float32)
    if form == "tflite":
        m = Builder("float32")
        x = m.input(shape)
        for _ in range(2):
            x = m.op("TANH", [m.op("FULLY_CONNECTED", [x, m.constant(layer), None], shape)], shape)
        path.write_bytes(m.finish(x))
        return path
    nodes = []
    for i in range(2):
        nodes.append(helper.make_node("MatMul", [f"x{i}", "w"], [f"m{i}"]))
        nodes.append(helper.make_node("Tanh", [f"m{i}"], [f"x{i + 1}"]))
    _save_onnx(path, nodes, shape, [numpy_helper.from_array(layer, "w")], True)
    return path
