"""Random TFLite models. Their tensors are images, and their input may be resized."""

import math

import numpy as np

from tflite_models import SAME, Builder

KINDS = ["float32", "float32", "float16", "dynamic", "int8"]


class RandomModel:
    """`truthful` and `misdeclared` are the same model's bytes, and `shape` is its input's.

    With `flat`, its inputs and outputs have one dimension, as a CompiledModel's own buffers need.
    """

    def __init__(self, seed, flat=False):
        self.random = np.random.default_rng([seed, 1])
        self.kind = self.pick(KINDS[:3] if flat else KINDS)
        self.m = Builder(self.kind, seed)
        self.shape = (1, self.pick([4, 6, 9]), self.pick([5, 8]), self.pick([3, 4, 8]))
        x = self.m.input((math.prod(self.shape),) if flat else self.shape)
        made = [self.m.op("RESHAPE", [x, list(self.shape)], self.shape) if flat else x]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(self.random.integers(2, 9)):
            made.append(self.pick(steps)(self.pick([*made[-3:], made[-1], made[-1]])))
        outputs = [made[-1], *([self.pick(made[1:-1])] if self.random.random() < 0.4 else [])]
        if flat:
            outputs = [self.m.op("RESHAPE", [y, [-1]], (math.prod(y.shape),)) for y in outputs]
        self.truthful = self.m.finish(*outputs)
        share = self.pick([0, 0.2, 1])
        for index in [index for node in self.m.graph.operators for index in node.outputs]:
            entry = self.m.graph.tensors[index]
            if self.random.random() < share and not (flat and index in self.m.graph.outputs):
                entry.shape = self.wrong_shape(entry.shape)
        self.misdeclared = self.m.finish(*outputs)
        self.node_count = len(self.m.graph.operators)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def wrong_shape(self, shape):
        other_sizes = self.random.integers(1, 12, len(shape)).tolist()
        return self.pick([other_sizes, [1] * len(shape), [], shape[1:], [2, *shape]])

    def other_input_shape(self):
        return (self.pick([1, 2]), self.pick([3, 7, 10]), self.pick([2, 6]), self.shape[3])

    def axis(self, number):
        """The same axis, perhaps counted from the end."""
        return self.pick([number, number - 4])

    def add_convolution(self, x):
        return self.m.conv(x, self.pick([4, 8]), self.pick([1, 3]), self.pick([1, 2]))

    def add_depthwise(self, x):
        return self.m.depthwise(x)

    def add_sparse_convolution(self, x):
        if self.kind == "int8":
            return self.add_convolution(x)
        values = self.m.pruned((8, 1, 1, x.shape[3]), self.pick(["float32", "float16"]))
        weights = self.m.densified(
            values,
            order=self.random.permutation(4).tolist(),
            blocks=self.pick([None, {0: 2}, {0: 4}]),
            compressed=self.pick([(3,), (0, 3), (1, 2)]),
        )
        inputs = [x, weights, np.full(8, 0.1, "float32")]
        return self.m.op("CONV_2D", inputs, (*x.shape[:3], 8), stride_w=1, stride_h=1)

    def add_dense_layer(self, x):
        version = 5
        weights, bias = self.m.weights(x, (4, x.shape[3]), per_channel=False)
        if self.kind == "float32" and self.random.random() < 0.5:
            block = self.pick([1, 4]) if x.shape[3] % 4 == 0 else 1
            values = self.m.pruned((4, x.shape[3]), block=block, kept=0.5)
            weights, version = self.m.sparse(values, blocks={1: 4} if block > 1 else None), 8
        inputs, shape = [x, weights, bias], (*x.shape[:3], 4)
        return self.m.op("FULLY_CONNECTED", inputs, shape, version=version, keep_num_dims=True)

    def add_activation(self, x):
        return self.m.op(self.pick(["RELU", "RELU6", "HARD_SWISH", "ABS"]), [x], x.shape)

    def add_residual(self, x):
        return self.m.op(self.pick(["ADD", "SUB"]), [x, self.m.conv(x, x.shape[3])], x.shape)

    def add_gate(self, x):
        shape = (1, 1, 1, x.shape[3])
        mean = self.m.op("MEAN", [x, [self.axis(1), self.axis(2)]], shape, keep_dims=True)
        return self.m.op("ADD", [x, mean], x.shape)

    def add_pool(self, x):
        shape = (1, math.ceil(x.shape[1] / 2), math.ceil(x.shape[2] / 2), x.shape[3])
        window = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2}
        op = self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        return self.m.op(op, [x], shape, padding=SAME, **window)

    def add_concatenation(self, x):
        axis = self.pick([1, 3])
        shape = tuple(size * 2 if d == axis else size for d, size in enumerate(x.shape))
        return self.m.op("CONCATENATION", [x, self.m.depthwise(x)], shape, axis=self.axis(axis))

    def add_transpose(self, x):
        return self.m.op("TRANSPOSE", [x, [0, 2, 1, 3]], tuple(x.shape[d] for d in (0, 2, 1, 3)))

    def add_padding_and_slice(self, x):
        _, height, width, channels = x.shape
        sides = [[0, 0], [1, 1], [0, 1], [0, 0]]
        padded = self.m.op("PAD", [x, sides], (1, height + 2, width + 1, channels))
        shape = (1, height + 1, width + 1, channels)
        if self.random.random() < 0.5:
            y = self.m.op("SLICE", [padded, [0, 1, 0, 0], [-1] * 4], shape)
            # The host's own SLICE follows a resize only if the file says that it may come.
            self.m.graph.tensors[y.index].shapeSignature = [-1, -1, -1, channels]
            return y
        inputs = [padded, [0, 1, 0, 0], [0] * 4, [1] * 4]
        return self.m.op("STRIDED_SLICE", inputs, shape, end_mask=15)

    def add_high_rank(self, x):
        """Goes through ranks that XNNPACK does not have."""
        y = x
        for _ in range(3):
            y = self.m.op("EXPAND_DIMS", [y, 1], (1, 1, *y.shape[1:]))
        return self.m.op(
            "SQUEEZE", [self.m.op("RELU", [y], y.shape)], x.shape, squeeze_dims=[1, 2, 3]
        )

    def add_computed_reshape(self, x):
        """Only the host runs this."""
        shape = self.m.op("SHAPE", [x], self.m.tensor((4,), "int32"), out_type=2)
        return self.m.op("RESHAPE", [x, shape], x.shape)
