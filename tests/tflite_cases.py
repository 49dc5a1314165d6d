"""One small model for each op that Deputy writes out."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_models import RELU6, SAME, VALID, Builder

IMAGE = (1, 4, 6, 4)
CASES = {}


def build(op, kind):
    m = Builder(kind)
    outputs = CASES[op](m, op)
    return m.finish(*(outputs if isinstance(outputs, list) else [outputs]))


def case(ops, make):
    CASES.update(dict.fromkeys(ops.split(), make))


def plain(ops, shape=IMAGE, constants=(), *, first=IMAGE, count=1, dtype=None, out=None, **options):
    """`count` inputs, then `constants`. `dtype` and `out` are types other than the model's."""

    def make(m, op):
        inputs = [m.input(first, dtype) for _ in range(count)]
        return m.op(op, [*inputs, *constants], m.tensor(shape, out or dtype), **options)

    case(ops, make)


def probabilities(m, op):
    scales = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
    signed = {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)}
    logs = {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)}
    table = {"TANH": signed, "L2_NORMALIZATION": signed, "LOG_SOFTMAX": logs}.get(op, scales)
    scale, zero_point = table.get(m.dtype, (None, 0))
    output = m.tensor(IMAGE, scale=scale, zero_point=zero_point)
    return m.op(op, [m.input(IMAGE)], output, **({"beta": 0.7} if op == "SOFTMAX" else {}))


def of_positives(m, op):
    return m.op(op, [m.op("MAXIMUM", [m.input(IMAGE), like(m, np.full(4, 0.5))], IMAGE)], IMAGE)


def like(m, values):
    """A constant with the type and quantisation of the model's other tensors."""
    model = m.tensor(())
    stored = values if model.scale is None else np.round(values / model.scale) + model.zero_point
    return m.constant(np.asarray(stored, m.dtype), scale=model.scale, zero_point=model.zero_point)


def transpose_conv(m, op):
    x = m.input(IMAGE)
    weights, bias = m.weights(x, (3, 3, 3, 4))
    shape = (1, 8, 6, 3)
    options = {"padding": SAME, "stride_h": 2, "stride_w": 1, "version": 3}
    return m.op(op, [list(shape), weights, x, bias], shape, **options)


def conv_3d(m, op):
    x = m.input((1, 3, 4, 6, 2))
    weights = m.random.normal(size=(2, 2, 2, 2, 2)).astype("float32")
    options = {"padding": SAME, "stride_d": 1, "stride_h": 2, "stride_w": 3}
    if op == "CONV_3D":
        return m.op(op, [x, weights], (1, 3, 2, 2, 2), **options)
    shape = (1, 3, 8, 18, 2)
    return m.op(op, [list(shape), weights, x], shape, **options)


def suppression(m, op):
    inputs = [m.input((9, 4), "float32"), m.input((9,), "float32"), 5, 0.4, -0.5]
    picked, count = m.tensor((5,), "int32"), m.tensor((), "int32")
    if op.endswith("V4"):
        return m.op(op, inputs, [picked, count])
    return m.op(op, [*inputs, 0.3], [picked, m.tensor((5,), "float32"), count])


def spectrum(m, op):
    x = m.op("RFFT2D", [m.input((4, 8), "float32"), [4, 8]], m.tensor((4, 5), "complex64"))
    return x if op == "RFFT2D" else m.op(op, [x], m.tensor((4, 5), "float32"))


def with_shape_added(m, op):
    shape = (4,) if op == "SHAPE" else ()
    options = {"out_type": schema.TensorType.INT32} if op == "SHAPE" else {}
    result = m.op(op, [m.input(IMAGE)], m.tensor(shape, "int32"), **options)
    return [result, m.op("ADD", [result, m.input((4,), "int32")], m.tensor((4,), "int32"))]


def with_input_added(m, op):
    """These ops take only constants, so alone they would leave nothing to do in a call."""
    made = m.op(op, [[3], 1.5] if op == "FILL" else [1.0, 2.5, 0.5], m.tensor((3,), "float32"))
    return m.op("ADD", [made, m.input((3,), "float32")], m.tensor((3,), "float32"))


POOL = {"padding": VALID, "stride_w": 2, "stride_h": 1, "filter_width": 2, "filter_height": 3}
PADDING = [[0, 0], [1, 2], [2, 0], [0, 0]]
INT32 = schema.TensorType.INT32

plain("ABS CEIL COS ELU EXP FLOOR HARD_SWISH NEG RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ROUND")
plain("SIGN SIN SQUARE ZEROS_LIKE")
plain("ADD SUB MUL DIV", count=2, fused_activation_function=RELU6)
plain("ADD_N ATAN2 FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW PRELU SQUARED_DIFFERENCE", count=2)
plain("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", count=2, out="bool")
plain("LOGICAL_AND LOGICAL_OR", count=2, dtype="bool")
plain("LOGICAL_NOT", dtype="bool")
plain("BITWISE_XOR", count=2, dtype="int32")
plain("RIGHT_SHIFT", constants=[[0, 1, 2, 3]], dtype="int32")
plain("BITCAST", dtype="float32", out="int32")
plain("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", (1, 2, 3, 4), **POOL)
plain("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", (1, 1, 6, 4), [[1]], keep_dims=True)
plain("REDUCE_ANY REDUCE_ALL", (1, 6, 4), [[1]], dtype="bool")
plain("ARG_MAX ARG_MIN", (1, 4, 4), [[2]], out="int32", output_type=INT32)
plain("CONCATENATION", (1, 4, 12, 4), count=2, axis=2)
plain("PACK", (1, 2, 4, 6, 4), count=2, values_count=2, axis=1)
plain("DEPTH_TO_SPACE", (1, 8, 12, 1), block_size=2)
plain("SPACE_TO_DEPTH", (1, 2, 3, 16), block_size=2)
plain("SPACE_TO_BATCH_ND", (4, 2, 3, 4), [[2, 2], [[0, 0], [0, 0]]])
plain("BATCH_TO_SPACE_ND", IMAGE, [[2, 2], [[0, 0], [0, 0]]], first=(4, 2, 3, 4))
plain("DEQUANTIZE CAST", out="float32")
plain("FAKE_QUANT", dtype="float32", min=-0.5, max=0.75, num_bits=4)
plain("LEAKY_RELU", alpha=0.3)
plain("GELU", approximate=True)
plain("LOCAL_RESPONSE_NORMALIZATION", radius=1, bias=1.5, alpha=0.4, beta=0.6)
plain("RESHAPE", (8, 12), new_shape=[-1, 12])
plain("SQUEEZE", (4, 1, 6), first=(1, 4, 1, 6), squeeze_dims=[0])
plain("EXPAND_DIMS", (1, 4, 1, 6, 4), [2])
plain("RESIZE_BILINEAR", (1, 7, 9, 4), [[7, 9]], half_pixel_centers=True)
plain("RESIZE_NEAREST_NEIGHBOR", (1, 7, 9, 4), [[7, 9]], align_corners=True)
plain("PAD", (1, 7, 8, 4), [PADDING])
plain("MIRROR_PAD", (1, 7, 8, 4), [PADDING], mode=schema.MirrorPadMode.SYMMETRIC)
plain("GATHER", (1, 4, 3, 4), [[5, 0, 2]], axis=2)
plain("GATHER_ND", (2, 6, 4), [[[0, 3], [0, 1]]])
plain("TRANSPOSE", (1, 4, 4, 6), [[0, 3, 1, 2]])
plain("SLICE", (1, 2, 3, 4), [[0, 1, 2, 0], [1, 2, 3, -1]])
plain("TILE", (2, 4, 6, 8), [[2, 1, 1, 2]])
plain("REVERSE_V2", IMAGE, [[2]])
plain("REVERSE_SEQUENCE", IMAGE, [[2, 6, 3, 5]], seq_dim=2, batch_dim=1)
plain("CUMSUM", IMAGE, [2], exclusive=True)
plain("BROADCAST_TO", (3, 4, 6, 4), [[3, 4, 6, 4]], version=2)
plain("BROADCAST_ARGS", (2,), [[1, 1]], first=(2,), dtype="int32")
plain("MATRIX_DIAG", (4, 6, 6), first=(4, 6))
plain("BUCKETIZE", dtype="float32", out="int32", boundaries=[-0.5, 0.1, 0.2])
plain("BATCH_MATMUL", (1, 4, 6, 6), count=2, adj_y=True)
plain(
    "STRIDED_SLICE",
    (4, 2, 2),
    [[0, 3, 1, 1], [1, 0, 4, 2], [1, 1, 2, 1]],
    begin_mask=2,
    end_mask=2,
    shrink_axis_mask=1,
)
case("LOGISTIC SOFTMAX LOG_SOFTMAX TANH L2_NORMALIZATION", probabilities)
case("LOG SQRT RSQRT", of_positives)
case("CONV_2D", lambda m, op: m.conv(m.input(IMAGE), 5, dilation_w_factor=2))
case("DEPTHWISE_CONV_2D", lambda m, op: m.depthwise(m.input(IMAGE), stride=2))
case("FULLY_CONNECTED", lambda m, op: m.dense(m.input((3, 16)), 5))
case("TRANSPOSE_CONV", transpose_conv)
case("CONV_3D CONV_3D_TRANSPOSE", conv_3d)
case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", suppression)
case("RFFT2D REAL IMAG COMPLEX_ABS", spectrum)
case("SHAPE RANK", with_shape_added)
case("QUANTIZE", lambda m, op: m.op(op, [m.input(IMAGE, "float32")], IMAGE))
case("PADV2", lambda m, op: m.op(op, [m.input(IMAGE), PADDING, like(m, 0.5)], (1, 7, 8, 4)))
case("SPLIT", lambda m, op: m.op(op, [2, m.input(IMAGE)], [(1, 4, 2, 4)] * 3, num_splits=3))
case("UNPACK", lambda m, op: m.op(op, [m.input(IMAGE)], [(1, 6, 4)] * 4, num=4, axis=1))
case("TOPK_V2", lambda m, op: m.op(op, [m.input((2, 9)), 3], [(2, 3), m.tensor((2, 3), "int32")]))
case("MATRIX_SET_DIAG", lambda m, op: m.op(op, [m.input((3, 3)), m.input((3,))], (3, 3)))
case("SCATTER_ND", lambda m, op: m.op(op, [[[4], [1]], m.input((2, 3)), [5, 3]], (5, 3)))
case("DENSIFY", lambda m, op: m.op("ADD", [m.input((4, 8)), m.densified(m.pruned((4, 8)))], (4, 8)))
case("SPARSE_TO_DENSE", lambda m, op: m.op(op, [[1, 3], [5], m.input((2,)), like(m, 0.5)], (5,)))
case("EMBEDDING_LOOKUP", lambda m, op: m.op(op, [[2, 0], m.input((3, 8))], (2, 8)))
case(
    "SELECT SELECT_V2",
    lambda m, op: m.op(op, [m.input(IMAGE, "bool"), m.input(IMAGE), m.input(IMAGE)], IMAGE),
)
case(
    "SPLIT_V",
    lambda m, op: m.op(op, [m.input((2, 6)), [2, 4], 1], [(2, 2), (2, 4)], num_splits=2),
)
case(
    "ONE_HOT",
    lambda m, op: m.op(
        op, [m.input((5,), "int32"), 100, like(m, 2), like(m, -1)], (100, 5), axis=0
    ),
)
case(
    "DYNAMIC_UPDATE_SLICE",
    lambda m, op: m.op(op, [m.input((4, 4)), m.input((2, 2)), [1, 2]], (4, 4)),
)


case("FILL RANGE", with_input_added)
