"""A model's declared shapes are hints: wrong ones change no answer, and cost no plan."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_hosts import OPENVINO, SIM, create, faults_of, ops_off_cpu, report_of
from onnx_models import Builder

backends = pytest.mark.parametrize("options", [SIM, OPENVINO], ids=["sim", "openvino"])
WRONG = {"size": [1, 5], "rank": [5], "higher rank": [1, 1, "n"], "scalar": [], "name": ["n", "n"]}


def declare(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def assert_planned(session, op):
    assert op in ops_off_cpu(session)
    assert report_of(session)["counters"]["planned_runs"] > 0
    assert faults_of(session) == set()


@pytest.mark.parametrize(
    ("where", "options"),
    [("boundary", SIM), ("inner", SIM), ("output", SIM), ("all", SIM), ("all", OPENVINO)],
    ids=["boundary", "inner", "output", "all", "all-openvino"],
)
@pytest.mark.parametrize("wrong", WRONG)
def test_wrong_declarations_after_an_op_whose_shape_only_a_call_can_tell(wrong, where, options):
    b = Builder()
    found = b.op("Reshape", b.input(["count"], name="x"), b.input(["rank"], np.int64, "shape"))
    inner = b.op("Abs", found)
    result = b.op("Sqrt", inner)
    stale = {"boundary": [found], "inner": [inner], "output": [result]}.get(where)
    shapes = dict.fromkeys(stale or [found, inner, result], WRONG[wrong])
    model = b.finish(declare(result, shapes.pop(result, None)))
    model.graph.value_info.extend(declare(*each) for each in shapes.items())
    session = create(model, **options)
    for shape in [(1, 5)] * 3 + [(2, 4)] * 4 + [(1, 5), (5,), (), (2, 4)]:
        wanted = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
        (got,) = session.run(None, {"x": -(wanted**2).ravel(), "shape": np.array(shape, np.int64)})
        assert got.shape == shape
        np.testing.assert_allclose(got, wanted, rtol=1e-5)
    assert_planned(session, "Sqrt")


@backends
@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("rows", [2, "rows"])
def test_an_output_that_contradicts_its_inferred_shape(wrong, rows, options):
    b = Builder()
    result = b.op("MatMul", b.input([rows, 4], name="x"), np.ones((4, 3), np.float32))
    session = create(b.finish(declare(result, WRONG[wrong])), **options)
    for _ in range(4):
        (got,) = session.run(None, {"x": np.ones((2, 4), np.float32)})
        np.testing.assert_array_equal(got, np.full((2, 3), 4, np.float32), strict=True)
    assert_planned(session, "MatMul")


def test_one_name_for_two_sizes_with_the_hosts_buffer_reuse_turned_off():
    """The host alone would give the long tensor the short one's buffer, and fail."""
    b = Builder()
    short = b.op("Sin", b.input(["n"], name="x"))
    long = b.op("Cos", b.op("Tile", b.op("Exp", short), np.array([3])))
    model = b.finish(b.op("Neg", b.op("Sin", long)))
    model.graph.value_info.extend(declare(node.output[0], ["n"]) for node in model.graph.node[:-1])
    session = create(model, lambda settings: setattr(settings, "enable_mem_reuse", False), **SIM)
    for _ in range(4):
        (got,) = session.run(None, {"x": np.zeros(40, np.float32)})
        np.testing.assert_allclose(got, np.full(120, -np.sin(np.cos(1))), rtol=1e-5)
    assert_planned(session, "Cos")
