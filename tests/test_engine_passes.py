"""The passes for ONNX Runtime and OpenVINO against the unchanged graph, on seeded random models."""

import math

import numpy as np
import onnx
import pytest

import onnx_models
import passes
from random_models import SEEDS, Dice, Onnx, check, ints, tflite
from tflite_models import VALID, Builder
from trials import Trial

F = np.float32


def spelt_gelu(dice, b, x, is_rough, factor=0.044715):
    if is_rough:
        cube = b.op("Pow", x, F(3)) if dice.number(0, 1) else b.op("Mul", x, b.op("Mul", x, x))
        inner = b.op("Add", x, b.op("Mul", F(factor), cube))
        curve = b.op("Tanh", b.op("Mul", inner, F(math.sqrt(2 / math.pi))))
    else:
        # The host would fuse the usual spelling, with a Div, before Deputy saw it.
        curve = b.op("Erf", b.op("Mul", F(math.sqrt(0.5)), x))
    first, second, third = ([x, F(0.5), b.op("Add", curve, F(1))][i] for i in dice.order(3))
    return b.op("Mul", b.op("Mul", first, second), third)


@SEEDS
def test_a_one_hot_product_becomes_a_table(seed):
    dice = Dice(seed)
    b = onnx_models.Builder(dice.pick(11, 15, 20), seed)
    shape, depth, width = [*dice.numbers(1, 3, dice.number(0, 2)), 40], dice.number(2, 9), 5
    if seed % 2:
        dtype = np.int64
        hot = b.op("OneHot", b.input(shape, dtype), np.int64(depth), F([0, 1]))
    else:
        dtype, shape = dice.pick(np.int32, np.int64), [*shape, 1]
        operands = b.input(shape, dtype), np.arange(depth, dtype=dtype)
        equal = b.op("Equal", *(operands[i] for i in dice.order(2)))
        hot = b.op("Cast", equal, to=onnx.TensorProto.FLOAT)
    x = b.op("Add", b.op("MatMul", hot, b.weights(depth, width)), b.weights(1, width))
    x = spelt_gelu(dice, b, x, is_rough=True)
    y = b.op("Mul", x, b.weights(40, 1))  # It differs from row to row, so it stays outside.
    indices = dice.random.integers(-depth - 2, depth + 2, shape).astype(dtype)
    indices.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    done = check(b.finish(y), "one_hot_table_pass", ["MatMul", "OneHot"], inputs=[indices])
    assert done.ops[-2:] == ["Gather", "Mul"]
    assert done.ops.count("Gather") == 1


def test_a_comparison_with_other_numbers_is_no_one_hot():
    b = onnx_models.Builder()
    equal = b.op("Equal", b.input([4, 1], np.int64), ints(0, 2, 1))
    y = b.op("MatMul", b.op("Cast", equal, to=onnx.TensorProto.FLOAT), b.weights(3, 2))
    assert not passes.apply(b.finish(y), "one_hot_table_pass").has_changed


@SEEDS
def test_a_spelt_gelu_is_fused(seed):
    dice, is_rough = Dice(seed), seed % 2
    b = onnx_models.Builder(opset := dice.pick(11, 15, 20), seed)
    x = b.op("Mul", b.input(dice.numbers(2, 9, dice.number(1, 4))), F(4))
    done = check(b.finish(spelt_gelu(dice, b, x, is_rough)), "gelu_fused_pass")
    assert done.ops == ["Mul", "FastGelu" if is_rough and opset < 20 else "Gelu"]


def test_a_function_that_is_nearly_a_gelu_is_left():
    b = onnx_models.Builder()
    y = spelt_gelu(Dice(0), b, b.input([8]), is_rough=True, factor=0.045)
    assert not passes.apply(b.finish(y), "gelu_fused_pass").has_changed


def spelt_hard_swish(dice, b, x, most=6):
    bounds = F(0), F(most)
    shifted = b.op("Add", x, F(3))
    if b.opsets[""] < 11:
        gate = b.op("Clip", shifted, min=0.0, max=float(most))
    else:
        gate = b.op("Clip", shifted, *bounds)
    if dice.number(0, 1):
        return b.op("Div", b.op("Mul", x, gate), F(6))
    return b.op("Mul", b.op("Mul", gate, F(1 / 6)), x)


@SEEDS
def test_a_hard_swish_takes_the_form_that_is_asked_for(seed):
    dice = Dice(seed)
    b = onnx_models.Builder(opset := (dice.pick(9, 11), 14)[seed % 2], seed)
    x = b.op("Mul", b.input(dice.numbers(2, 9, dice.number(1, 4))), F(5))
    split = check(b.finish(spelt_hard_swish(dice, b, x)), "hard_swish_split_pass")
    assert split.ops == ["Mul", "HardSigmoid", "Mul"]
    fused = check(split.after, "hard_swish_fused_pass")
    assert fused.ops[1:] == (["HardSwish"] if opset >= 14 else ["Add", "Clip", "Mul", "Div"])


def test_a_hard_swish_with_another_bound_is_left():
    b = onnx_models.Builder(14)
    y = spelt_hard_swish(Dice(0), b, b.input([8]), most=60)
    assert not passes.apply(b.finish(y), "hard_swish_split_pass").has_changed


def spelt_layer_norm(dice, b):
    shape = dice.numbers(2, 6, dice.number(2, 4))
    axes = list(range(-dice.number(1, 2), 0))

    def mean(x):
        if b.opsets[""] < 18:
            return b.op("ReduceMean", x, axes=axes)
        return b.op("ReduceMean", x, ints(*axes))

    x = b.input(shape)
    centred = b.op("Sub", x, mean(x))
    # The host would fuse the spelling with both a Pow and a Div before Deputy saw it.
    divides = dice.number(0, 1)
    square = b.op("Mul", centred, centred) if divides else b.op("Pow", centred, F(2))
    deviation = b.op("Sqrt", b.op("Add", mean(square), F(dice.pick(1e-5, 0.1))))
    if divides:
        y = b.op("Div", centred, deviation)
    else:
        y = b.op("Mul", b.op("Reciprocal", deviation), centred)
    for op in dice.pick([], ["Mul"], ["Mul", "Add"]):
        y = b.op(op, y, dice.pick(F(0.7), b.weights(1, *shape[axes[0] :])[0]))
    return b.finish(y)


@SEEDS
def test_a_spelt_layer_norm_is_fused(seed):
    dice = Dice(seed)
    model = spelt_layer_norm(dice, onnx_models.Builder(dice.pick(17, 18), seed))
    assert check(model, "layer_norm_fused_pass", error=1e-4).ops == ["LayerNormalization"]


def test_a_layer_norm_stays_spelt_in_an_opset_without_it():
    model = spelt_layer_norm(Dice(0), onnx_models.Builder(16))
    assert not passes.apply(model, "layer_norm_fused_pass").has_changed


@SEEDS
def test_tflite_padding_is_folded_into_a_convolution(seed):
    dice, m = tflite(seed)
    size, stride, sides = dice.pick(3, 5), dice.number(1, 2), dice.numbers(5, 12, 2)
    # Keras pads as SAME does, and PyTorch evenly.
    totals = [size - 1 - (side + 1) % stride for side in sides]
    pads = dice.pick([[t // 2, t - t // 2] for t in totals], [[size // 2] * 2] * 2)
    padded = (1, *(side + sum(pair) for side, pair in zip(sides, pads, strict=True)), 3)
    x = m.op("PAD", [m.input((1, *sides, 3)), [[0, 0], *pads, [0, 0]]], padded)
    y = (
        m.conv(x, 4, size, stride, VALID)
        if dice.number(0, 1)
        else m.depthwise(x, size, stride, VALID)
    )
    check(m.finish(y), "padding_folded_pass", ["PAD"])


@SEEDS
def test_qdq_padding_is_folded_into_a_convolution(seed):
    """The host folds a float model's padding before Deputy sees it."""
    dice, b = Dice(seed), Onnx(2 * seed + 1)
    before, after = dice.numbers(0, 1, 2), [1, dice.number(0, 1)]
    x = b.op("Pad", b.data([1, 3, *dice.numbers(5, 9, 2)]), ints(0, 0, *before, 0, 0, *after))
    x = b.requantize(x, *b.how)
    more = {"strides": dice.numbers(1, 2, 2), "pads": dice.numbers(0, 1, 4)}
    check(b.end(b.op("Conv", x, b.filter((4, 3, 3, 3), 0), **more)), "padding_folded_pass", ["Pad"])


@pytest.mark.parametrize("how", [{"mode": "reflect"}, {"value": 1.0}])
def test_padding_with_anything_but_zeros_is_not_folded(how):
    b = onnx_models.Builder(9)
    x = b.op("Pad", b.input([1, 3, 6, 6]), pads=[0, 0, 1, 1] * 2, **how)
    y = b.op("Conv", x, b.weights(4, 3, 3, 3))
    assert not passes.apply(b.finish(y), "padding_folded_pass").has_changed


@pytest.mark.parametrize("kind", ["float32", "int8", "onnx"])
@pytest.mark.parametrize(
    ("size", "stride", "side", "changes"),
    [(1, 2, 8, True), (2, 2, 8, True), (2, 2, 7, False), (3, 2, 8, False), (1, 1, 8, False)],
)
def test_same_that_pads_nothing_becomes_valid(kind, size, stride, side, changes):
    if kind == "onnx":
        b = onnx_models.Builder()
        x, weights = b.input([1, 3, side, side]), b.weights(4, 3, size, size)
        model = b.finish(b.op("Conv", x, weights, strides=[stride] * 2, auto_pad="SAME_UPPER"))
    else:
        m = Builder(kind)
        model = m.finish(m.conv(m.input((1, side, side, 3)), 4, size, stride))
    if changes:
        model = check(model, "same_as_valid_pass", steps=0).after
    assert not passes.apply(model, "same_as_valid_pass").has_changed


def test_cpu_serves_an_onnx_model_with_its_recipe():
    b = onnx_models.Builder()
    y = spelt_gelu(Dice(0), b, b.conv(b.input([1, 3, 8, 8]), 3, 4), is_rough=True)
    trial = Trial(b.finish(y), backends="cpu", pin="name:*=cpu+rewrites").serve().call(2)
    assert trial.report["nodes"][-1]["rewrites"] == ["GELU fused"]


@pytest.mark.slow
def test_openvino_serves_a_model_with_its_padding_folded():
    m = Builder("int8")
    x = m.op("PAD", [m.input((1, 8, 8, 4)), [[0, 0], [1, 1], [1, 1], [0, 0]]], (1, 10, 10, 4))
    how = {"backends": "openvino", "pin": "name:*=openvino/float+rewrites", "tolerance": 0.03}
    trial = Trial(m.finish(m.conv(x, 4, stride=2, padding=VALID)), **how).serve().call(2)
    assert trial.targets == ["openvino/float"] * 2
    assert trial.report["nodes"][0]["rewrites"] == ["padding folded into convolutions"]


def bare_move(dice, b, x):
    match dice.number(0, 3):
        case 0:
            return b.op("MaxPool", x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
        case 1:
            return b.op("Gather", x, ints(1, 0, 1), axis=3)
        case 2:
            return b.op("Split", x, axis=1, outputs=2)[dice.number(0, 1)]
    return b.op("Slice", x, ints(1), ints(99), ints(2))


@SEEDS
def test_moves_of_8_bit_values_are_given_their_scale(seed):
    dice = Dice(seed)
    b = onnx_models.Builder(13, seed)
    scaled = F(dice.pick(0.003, 0.02, 7e-5)), dice.pick(np.uint8, np.int8)(dice.number(0, 100))
    x = b.op("QuantizeLinear", b.input([1, 16, 6, 7]), *scaled)
    for _ in range(dice.number(1, 4)):
        x = bare_move(dice, b, x)
    done = passes.apply(b.finish(x), "scaled_moves_pass")
    assert done.ops.count("DequantizeLinear") == len(passes.ops_of(done.before)) - 1
    assert done.steps(seed) == 0


def test_moves_of_plain_integers_are_left_alone():
    b = onnx_models.Builder()
    y = b.op("MaxPool", b.input([1, 2, 4, 4], np.uint8), kernel_shape=[2, 2])
    assert not passes.apply(b.finish(y), "scaled_moves_pass").has_changed
