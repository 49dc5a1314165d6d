"""Weights that the program supplies, in each way that ONNX Runtime offers."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import npu_deputy
from onnx_hosts import (
    CPU,
    OPENVINO,
    SIM,
    create,
    faults_of,
    left_to_host,
    load_adapter,
    ops_off_cpu,
    report_of,
    supply,
)
from onnx_models import Builder

LEVELS = onnxruntime.GraphOptimizationLevel
X = {"x": np.ones((1, 4), np.float32)}
everywhere = pytest.mark.parametrize(
    "options", [CPU, SIM, OPENVINO], ids=["cpu", "sim", "openvino"]
)


def full(value, *shape):
    return np.full(shape or (4, 4), value, np.float32)


def product():
    """x times a weight "w" of ones, so each output is four times the weight's value."""
    b = Builder()
    return b.finish(b.op("MatMul", b.input([1, 4], name="x"), b.constant(full(1), "w")))


def make_external(model, name="w"):
    tensor = next(each for each in model.graph.initializer if each.name == name)
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return model


def supply_externally(how, weight):
    value = onnxruntime.OrtValue.ortvalue_from_numpy(weight)
    if how == "values":
        return lambda settings: settings.add_external_initializers(["w"], [value])
    return lambda settings: settings.add_external_initializers_from_files_in_memory(
        ["weights.bin"], [weight.view(np.uint8).ravel()], [weight.nbytes]
    )


@everywhere
def test_each_session_has_its_own_weights_and_its_own_place_in_the_cache(options, tmp_path):
    for value in (2, 3, None, 2):
        configure = supply(w=full(value)) if value else supply()
        session = create(product(), configure, **options, cache_dir=tmp_path)
        for _ in range(3):
            np.testing.assert_equal(session.run(None, X)[0], full(4 * (value or 1), 1, 4))
        assert ops_off_cpu(session) == (set() if options is CPU else {"MatMul"})


def test_sessions_share_one_set_of_options():
    configure = supply(w=full(2))
    settings = onnxruntime.SessionOptions()
    npu_deputy.add_to(settings, **SIM)
    configure(settings)
    first = onnxruntime.InferenceSession(product().SerializeToString(), settings)
    second = onnxruntime.InferenceSession(product().SerializeToString(), settings)
    del first, settings
    assert second.run(None, X)[0][0, 0] == 8
    assert ops_off_cpu(second) == {"MatMul"}


@everywhere
@pytest.mark.parametrize("how", ["values", "files"])
def test_external_weights_from_memory(how, options, tmp_path):
    for value in (2, 3):
        configure = supply_externally(how, full(value))
        session = create(make_external(product()), configure, **options, cache_dir=tmp_path)
        assert session.run(None, X)[0][0, 0] == 4 * value
        assert left_to_host(session) == {}


def test_weights_of_both_kinds_in_one_session():
    b = Builder()
    first = b.op("MatMul", b.input([1, 4], name="x"), b.constant(full(1), "w"))
    model = make_external(b.finish(b.op("MatMul", b.op("Abs", first), b.constant(full(5), "v"))))
    steps = supply_externally("values", full(2)), supply(v=full(3))
    session = create(model, lambda settings: [step(settings) for step in steps], **SIM)
    assert session.run(None, X)[0][0, 0] == 96


@pytest.mark.parametrize("level", [LEVELS.ORT_ENABLE_BASIC, LEVELS.ORT_ENABLE_ALL])
def test_a_weight_that_the_hosts_optimiser_rewrites(level):
    """Where the host changes a Conv's layout or folds a scale, it keeps the model's value."""
    b = Builder()
    x = b.op("Conv", b.input([1, 16, 4, 4], name="x"), b.constant(full(1, 16, 16, 1, 1), "w"))
    model = b.finish(b.op("Mul", b.op("MatMul", x, full(0.25)), b.constant(np.float32(5), "s")))
    weights = supply(w=full(2, 16, 16, 1, 1), s=np.array(7, np.float32))

    def configure(settings):
        settings.graph_optimization_level = level
        weights(settings)

    inputs = {"x": full(1, 1, 16, 4, 4)}
    wanted = create(model, configure).run(None, inputs)[0]
    assert wanted.max() == (16 * 2 * 7) or level == LEVELS.ORT_ENABLE_ALL
    ours = create(model, configure, **SIM)
    np.testing.assert_equal(ours.run(None, inputs)[0], wanted)
    assert "Conv" in ops_off_cpu(ours)


@everywhere
def test_an_operand_or_a_table_that_changes_between_calls(options):
    b = Builder()
    row = b.op("Gather", b.constant(full(1), "table"), b.input([1], np.int64, name="i"))
    model = b.finish(b.op("Add", b.op("Abs", row), b.constant(full(5, 4), "bias")))
    table, bias = full(1), full(5, 4)
    configure = supply(table=table, bias=bias)
    session = create(model, configure, **options)
    for step in range(1, 30):
        table[:], bias[:] = step, 2 * step
        np.testing.assert_equal(session.run(None, {"i": np.array([2])})[0], full(3 * step, 1, 4))
    assert left_to_host(session).keys() == {"Gather"}


def test_without_packing_any_weight_may_change():
    weight = full(2)
    weights = supply(w=weight)

    def configure(settings):
        settings.add_session_config_entry("session.disable_prepacking", "1")
        weights(settings)

    session = create(product(), configure, **SIM)
    weight[:] = 3
    assert session.run(None, X)[0][0, 0] == 12


def test_a_supplied_scale_of_quantised_weights():
    b = Builder()
    stored = b.constant(np.ones((4, 4), np.int8), "stored")
    weight = b.op("DequantizeLinear", stored, b.constant(np.float32(1), "scale"))
    model = b.finish(b.op("Add", b.input([1, 4], name="x"), weight))
    configure = supply(stored=np.full((4, 4), 6, np.int8), scale=np.array(0.5, np.float32))
    np.testing.assert_equal(create(model, configure, **SIM).run(None, X)[0], full(4))


def test_a_weight_of_another_shape_stays_with_the_host():
    configure = supply(w=full(2, 4, 3))
    session = create(product(), configure, **CPU)
    np.testing.assert_equal(session.run(None, X)[0], full(8, 1, 3))
    assert "another shape" in left_to_host(session)["MatMul"]


def test_weights_that_control_flow_holds_or_shares():
    b = Builder()
    outer = b.op("MatMul", b.input([1, 4], name="x"), b.constant(full(1), "w"))

    def branch(weight, *own):
        result = helper.make_tensor_value_info(f"by_{weight}", TensorProto.FLOAT, [1, 4])
        node = helper.make_node("MatMul", [outer, weight], [result.name])
        return helper.make_graph([node], weight, [], [result], own)

    inner = onnx.numpy_helper.from_array(full(9), "inner")
    chosen = b.op(
        "If", b.input([], bool, "flag"), then_branch=branch("w"), else_branch=branch("inner", inner)
    )
    configure = supply(w=full(2), inner=full(3))
    session = create(b.finish(chosen), configure, **SIM)
    answers = [session.run(None, {**X, "flag": np.array(flag)})[0][0, 0] for flag in (True, False)]
    assert answers == [64, 96]


@everywhere
def test_a_default_that_is_supplied_fed_or_adapted(options, tmp_path):
    model = product()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [4, 4]))
    adapter, adapted = load_adapter(tmp_path, w=full(5)), onnxruntime.RunOptions()
    adapted.add_active_adapter(adapter)
    configure = supply(w=full(2))
    session = create(model, configure, **options)
    for _ in range(3):
        assert session.run(None, X)[0][0, 0] == 8
        assert session.run(None, {**X, "w": full(3)})[0][0, 0] == 12
        assert session.run(None, X, adapted)[0][0, 0] == 20
    assert faults_of(session) == set()


@pytest.mark.parametrize("source", ["file", "bytes", "supplied", "values", "files"])
def test_only_weights_from_a_file_are_cached_by_default(source, tmp_path):
    is_external = source in ("values", "files")
    path = tmp_path / "model.onnx"
    path.write_bytes((make_external(product()) if is_external else product()).SerializeToString())
    configure = (
        supply_externally(source, full(2))
        if is_external
        else supply(w=full(2))
        if source == "supplied"
        else supply()
    )
    for _ in range(2):
        session = create(product() if source == "bytes" else path, configure, **OPENVINO)
        session.run(None, X)
        loads = report_of(session)["counters"]["loads"]
        del session
    assert (loads > 0) == (source == "file")


LAYERS_WITH_A_SUPPLIED_OPERAND = {
    "first operand": (lambda b, x: b.op("MatMul", "w", x), (4, 4)),
    "packed operand": (lambda b, x: b.op("MatMul", x, "w"), (4, 4)),
    "bias": (lambda b, x: b.op("Gemm", x, b.weights(4, 4), "w"), (4,)),
    "norm": (lambda b, x: b.op("LayerNormalization", x, "w"), (4,)),
    "filter": (
        lambda b, x: b.op("Conv", b.op("Reshape", x, np.array([1, 4, 2, 2])), "w"),
        (4, 4, 1, 1),
    ),
}


@pytest.mark.parametrize("layer", LAYERS_WITH_A_SUPPLIED_OPERAND)
def test_a_later_change_to_a_supplied_operand_is_seen_wherever_the_host_sees_it(layer):
    make, shape = LAYERS_WITH_A_SUPPLIED_OPERAND[layer]
    b = Builder(opset=17)
    weight = b.weights(*shape)
    b.constant(weight.copy(), "w")
    model = b.finish(make(b, b.input([4, 4], name="x")))
    alone, ours = (create(model, supply(w=weight), **options) for options in ({}, SIM))
    feeds = {"x": b.weights(4, 4)}
    for factor in (1, -2, -0.5):
        weight *= factor
        np.testing.assert_allclose(ours.run(None, feeds), alone.run(None, feeds), atol=1e-5)
    assert report_of(ours)["counters"]["planned_runs"] >= 2
