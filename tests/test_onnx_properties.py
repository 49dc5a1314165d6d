"""Random programs get the host's own answers with Deputy attached.

Each seed chooses a graph, wrong declarations for it, the host's settings, weights that the program
supplies, and how the program binds its buffers. A failure prints the graph and the settings.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from onnx_hosts import CPU, OPENVINO, SIM, create, faults_of, report_of, supply
from onnx_models import Builder

WIDTH = 16
LEVELS = list(onnxruntime.GraphOptimizationLevel.__members__.values())
ATTRIBUTES = {
    "enable_cpu_mem_arena": False,
    "enable_mem_pattern": False,
    "enable_mem_reuse": False,
    "execution_mode": onnxruntime.ExecutionMode.ORT_PARALLEL,
    "execution_order": onnxruntime.ExecutionOrder.PRIORITY_BASED,
    "intra_op_num_threads": 2,
}
ENTRIES = {
    "optimization.disable_specified_optimizers": "NchwcTransformer;MatMulScaleFusion",
    "optimization.enable_gelu_approximation": "1",
    "session.disable_aot_function_inlining": "1",
    "session.disable_prepacking": "1",
    "session.disable_quant_qdq": "1",
    "session.intra_op.allow_spinning": "0",
    "session.use_device_allocator_for_initializers": "1",
}
OPTIMIZERS = ["ConstantFolding", "GemmActivationFusion", "MatMulAddFusion", "MatMulScaleFusion"]
STALE = [[1, WIDTH], [3, WIDTH], [7, 7], [WIDTH], [], [1, "rows", WIDTH], ["rows", "rows"]]


class Program:
    """A model from `x` and `state` to `next`, all [rows, WIDTH], and to some of an inner tensor."""

    def __init__(self, seed):
        self.b = Builder(opset=18, seed=seed)
        self.random = self.b.random
        self.weights = {}
        self.rows = self.pick(["rows", "rows", 1, 3])
        self.model = self.make_model()
        self.supplied = {
            name: weight if self.chance(0.3) else weight * np.float32(-1.5)
            for name, weight in self.weights.items()
            if self.chance(0.25)
        }
        self.supplied = {name: np.array(weight) for name, weight in self.supplied.items()}
        self.supply = supply(**self.supplied)
        self.attributes = {name: value for name, value in ATTRIBUTES.items() if self.chance(0.2)}
        self.attributes["graph_optimization_level"] = self.pick([*LEVELS, LEVELS[-1]])
        self.entries = {key: value for key, value in ENTRIES.items() if self.chance(0.15)}
        self.disabled = [name for name in OPTIMIZERS if self.chance(0.1)]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        size = np.prod(shape[1:]) if len(shape) > 1 else 1
        self.weights[name] = np.array(self.random.uniform(0.5, 1.5, shape) / size, np.float32)
        if shape:
            self.weights[name] *= self.random.choice([-1, 1], shape).astype(np.float32)
        return self.b.constant(self.weights[name], name)

    def convolve(self, x):
        image = self.b.op("Reshape", x, np.array([-1, WIDTH, 1, 1]))
        y = self.b.op("Conv", image, self.weight(WIDTH, WIDTH, 1, 1), self.weight(WIDTH))
        return self.b.op("Flatten", y)

    def branch(self, x):
        def body(op):
            name = f"{op}_after_{len(self.b.nodes)}"
            result = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            return helper.make_graph(
                [helper.make_node(op, [x, shared], [name])], name, [], [result]
            )

        shared = self.weight(WIDTH)
        return self.b.op("If", "flag", then_branch=body("Add"), else_branch=body("Mul"))

    def body(self, op, inputs, *operands):
        """One node, whose result is the last output. A loop's also gives its condition back."""
        at = f"body_after_{len(self.b.nodes)}"
        names = [f"{at}_{name}" for name in inputs]
        ports = [
            helper.make_tensor_value_info(name, kind, None if kind == TensorProto.FLOAT else [])
            for name, kind in zip(names, inputs.values(), strict=True)
        ]
        nodes = [helper.make_node(op, [names[-1], *operands], [at])]
        results = [
            helper.make_tensor_value_info(
                at, TensorProto.FLOAT, [WIDTH] if "row" in inputs else None
            )
        ]
        if "go" in inputs:
            nodes.append(helper.make_node("Identity", [f"{at}_go"], [f"{at}_again"]))
            results.insert(0, helper.make_tensor_value_info(f"{at}_again", TensorProto.BOOL, []))
        return helper.make_graph(nodes, at, ports, results)

    def repeat(self, x, other):
        inputs = {"turn": TensorProto.INT64, "go": TensorProto.BOOL, "carried": TensorProto.FLOAT}
        trips = self.pick([np.int64(2), self.b.op("Cast", "flag", to=TensorProto.INT64)])
        return self.b.op("Loop", trips, None, x, body=self.body("Sub", inputs, other))

    def scan(self, x):
        body = self.body("Mul", {"row": TensorProto.FLOAT}, self.weight(WIDTH))
        return self.b.op("Scan", x, body=body, num_scan_inputs=1)

    def select(self, x):
        """Some values, whose count depends on `x` or on `flag`, and on no rounding."""
        op = self.b.op
        flat, mask = (
            op("Reshape", each, np.array([-1])) for each in (x, op("Greater", "x", np.float32(0)))
        )
        count = op("ReduceSum", op("Cast", mask, to=TensorProto.INT64))
        few = op("Add", op("Cast", "flag", to=TensorProto.INT64), np.array([2]))
        ways = [
            lambda: op("Compress", flat, mask),
            lambda: op("Gather", flat, op("NonZero", mask)),
            lambda: op("Slice", flat, np.array([0]), count),
            lambda: op("Slice", flat, np.array([0]), few),
            lambda: op("Gather", flat, op("Range", np.int64(0), op("Squeeze", count), np.int64(3))),
            lambda: op("Unique", op("Floor", op("Mul", "x", np.float32(4)))),
        ]
        return self.pick(ways)()

    def add_step(self, x, other):
        op, weight = self.b.op, self.weight
        steps = [
            lambda: op(self.pick(["Tanh", "Relu", "Sigmoid", "Neg", "Abs", "Softmax"]), x),
            lambda: op(self.pick(["Add", "Sub", "Max"]), x, other),
            lambda: op(self.pick(["Add", "Mul"]), x, weight(WIDTH)),
            lambda: op("Mul", op("MatMul", x, weight(WIDTH, WIDTH)), weight()),
            lambda: op("Relu", op("Add", op("MatMul", x, weight(WIDTH, WIDTH)), weight(WIDTH))),
            lambda: op("Gemm", x, weight(WIDTH, WIDTH), weight(WIDTH), transB=1),
            lambda: op("Gelu", x, domain="com.microsoft"),
            lambda: op("Reshape", x, "shape"),  # The host cannot infer its shape.
            lambda: op("Reshape", x, "shape"),
            lambda: self.convolve(x),
            lambda: self.branch(x),
            lambda: self.repeat(x, other),
            lambda: self.scan(x),
            lambda: op("Mul", x, op("ReduceSum", op("Tanh", self.select(other)), keepdims=0)),
            lambda: op(
                "SequenceAt", op("SequenceConstruct", other, x), np.int64(self.pick([0, 1]))
            ),
            lambda: op("Cast", op("Cast", x, to=TensorProto.STRING), to=TensorProto.FLOAT),
            lambda: op(
                "Reshape", op("Reshape", x, np.array([1] * 7 + [-1, WIDTH])), np.array([-1, WIDTH])
            ),
        ]
        return self.pick(steps)()

    def declare(self, name, share):
        shape = self.pick(STALE) if self.chance(share) else None
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def make_model(self):
        b = self.b
        values = [b.input([self.rows, WIDTH], name=name) for name in ("x", "state")]
        b.input([2], np.int64, "shape")
        b.input([], bool, "flag")
        values.append(b.op("Add", *values))
        for _ in range(self.random.integers(2, 9)):
            values.append(self.add_step(values[-1], self.pick(values)))
        # Every other node feeds this one, so the host alone may write it over an input.
        last = b.op("Tanh", values[-1], name="last")
        shown = self.pick(values[2:])
        second = self.select(shown) if self.chance(0.3) else shown
        model = b.finish(self.declare(last, 0.3), self.declare(second, 0.3))
        model.graph.value_info.extend(self.declare(v, 0.3) for v in values[2:] if v != second)
        return model

    def configure(self, settings):
        self.supply(settings)
        for name, value in self.attributes.items():
            setattr(settings, name, value)
        for key, value in self.entries.items():
            settings.add_session_config_entry(key, value)

    def __str__(self):
        graph = onnx.printer.to_text(self.model)
        short = "\n".join(line[:200] for line in graph.splitlines())
        settings = self.attributes, self.entries, self.disabled, list(self.supplied)
        return f"{short}\n{self.model.graph.value_info}\n{settings}"


def call(session, x, state, flag, overlap):
    """`overlap` is None for a plain run. Otherwise the first output is bound that many elements
    after the start of `state`, in the same memory."""
    feeds = {"x": x, "shape": np.array(x.shape), "flag": np.array(flag)}
    if overlap is None:
        return session.run(None, {**feeds, "state": state})
    memory = np.zeros(3 * x.size, np.float32)
    given, result = (memory[at : at + x.size] for at in (x.size, x.size + overlap))
    given[:] = state.ravel()
    first, second = (each.name for each in session.get_outputs())
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_input("state", "cpu", 0, np.float32, x.shape, given.ctypes.data)
    binding.bind_output(first, "cpu", 0, np.float32, x.shape, result.ctypes.data)
    binding.bind_output(second)
    session.run_with_iobinding(binding)
    return [result.reshape(x.shape), binding.copy_outputs_to_cpu()[1], memory]


def can_bind(session, shape):
    """The host checks a bound output against its declaration before any provider is called. Its
    optimisers sometimes erase a wrong one, but not behind Deputy's nodes, as the docs say."""
    declared = session.get_outputs()[0].shape
    pairs = zip(declared, shape, strict=False)
    agrees = len(declared) == len(shape) and all(d == n for d, n in pairs if isinstance(d, int))
    return agrees or not declared


def check(seed, options):
    """Returns how many calls a plan answered."""
    program = Program(seed)
    arguments = program.model, program.configure, program.disabled
    try:
        alone = create(*arguments)
    except Exception:  # The host has caught a wrong declaration, so there is no program.
        return 0
    ours = create(*arguments, **options)
    random = program.random
    sizes = [1, 3, 3, 3, 5, 3, 1, 3] if program.rows == "rows" else [program.rows] * 8
    for rows in sizes:
        x, state = random.uniform(-1, 1, (2, rows, WIDTH)).astype(np.float32)
        overlap = program.pick([None, None, 0, 0, -4, 4, 1 - x.size])
        inputs = x, state, program.chance(0.5), overlap if can_bind(ours, x.shape) else None
        try:
            wanted = call(alone, *inputs)
        except Exception:  # The host alone trips over a wrong declaration too.
            continue
        for got, right in zip(call(ours, *inputs), wanted, strict=True):
            np.testing.assert_allclose(got, right, atol=1e-3, strict=True, err_msg=str(program))
    report = report_of(ours)
    # A real engine's rounding may rightly be refused, but the simulated one is exact.
    assert options is OPENVINO or faults_of(ours) <= {"other_shape"}, report["events"]
    return report["counters"]["planned_runs"]


@pytest.mark.parametrize(
    ("options", "seeds"),
    [
        pytest.param(CPU, range(24), id="standby"),
        pytest.param(SIM, range(40, 52), id="sim"),
        pytest.param(OPENVINO, range(52, 56), id="openvino"),
        pytest.param(CPU, range(1000, 1600), id="standby-long", marks=pytest.mark.slow),
        pytest.param(SIM, range(2000, 2120), id="sim-long", marks=pytest.mark.slow),
        pytest.param(OPENVINO, range(3000, 3040), id="openvino-long", marks=pytest.mark.slow),
    ],
)
def test_random_programs_get_the_hosts_answers(options, seeds):
    planned = 0
    for seed in seeds:
        print(f"seed {seed}")
        planned += check(seed, options)
    assert options is CPU or planned > len(seeds)
