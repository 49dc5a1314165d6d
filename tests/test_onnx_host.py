"""What the execution provider claims, and that the host's answers do not change."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import hosts
import npu_deputy
import onnx_models
from onnx_models import Builder

CPU = {"policy": "cpu"}


def check(model, *calls, options=CPU):
    """Runs each list of inputs alone and with Deputy. Returns the report."""
    alone, ours = hosts.load(model), hosts.load(model, options)
    for inputs in calls or [alone.random_inputs()]:
        for got, wanted in zip(ours.run(inputs), alone.run(inputs), strict=True):
            np.testing.assert_equal(got, wanted)
            assert np.shape(got) == np.shape(wanted)
    return ours.report()


def left_to_host(report):
    return {n["op"]: n["reason"]["text"] for n in report["nodes"] if n["target"] == "host"}


def create(model, configure, **options):
    settings = onnxruntime.SessionOptions()
    npu_deputy.add_to(settings, **CPU, **options)
    configure(settings)
    return onnxruntime.InferenceSession(model.SerializeToString(), settings, enable_fallback=False)


def report_of(session):
    return json.loads(npu_deputy.Session(session)._native.report())


# ---- What is claimed


@pytest.mark.parametrize("make", ["convnet", "quantized_convnet", "attention", "tangle"])
def test_a_plain_model_is_one_region(make):
    report = check(getattr(onnx_models, make)())
    assert {node["region"] for node in report["nodes"]} == {0}
    assert report["counters"]["runs"] == 1


def test_shapes_may_change_from_call_to_call():
    random = np.random.default_rng(0)
    calls = [[random.random((*dims, 16), np.float32)] for dims in [(1, 5), (3, 2), (1, 5), (2, 9)]]
    assert left_to_host(check(onnx_models.attention(), *calls)) == {}


@pytest.mark.parametrize("seed", range(12))
def test_random_cuts_keep_the_answers(seed):
    cuts = np.random.default_rng(seed).choice(30, 1 + seed, replace=False)
    excluded = ",".join(f"name:*_{n}" for n in cuts)
    report = check(onnx_models.tangle(30, seed), options={**CPU, "exclude_ops": excluded})
    for node in report["nodes"]:
        assert (node["target"] == "host") == (int(node["name"].split("_")[1]) in cuts)


def test_cuts_side_by_side_share_their_regions():
    b = Builder()
    x = b.op("Tanh", b.input([4]))
    branches = [b.op("Cos", b.op("Sin", b.op("Add", x, np.float32(i + 1)))) for i in range(5)]
    report = check(b.finish(b.op("Sum", *branches)), options={**CPU, "exclude_ops": "op:Sin"})
    assert {node["region"] for node in report["nodes"]} == {0, 1, None}


def test_a_quantised_op_keeps_its_quantisers_when_it_stays_with_the_host():
    model = onnx_models.quantized_convnet()
    middle = [node.name for node in model.graph.node if node.op_type == "Conv"][1]
    report = check(model, options={**CPU, "exclude_ops": f"name:{middle}"})
    kept = sorted(node["op"] for node in report["nodes"] if node["target"] == "host")
    assert kept == ["Conv", "DequantizeLinear", "DequantizeLinear", "QuantizeLinear"]


def test_shapes_that_depend_on_values_are_claimed():
    b = Builder()
    found = b.op("Neg", b.op("NonZero", b.op("Relu", b.input([6]))))
    shaped = b.op("Tanh", b.op("Reshape", b.input([6]), b.op("Abs", b.input([2], np.int64))))
    x = np.arange(6, dtype=np.float32)
    calls = [[x - shift, x, np.array(dims)] for shift, dims in [(2, [2, 3]), (9, [6, 1])]]
    assert left_to_host(check(b.finish(found, shaped), *calls)) == {}


def test_a_shape_is_computed_in_the_region_that_uses_it():
    b = Builder()
    x = b.input(["rows", 4])
    early = b.op("Shape", b.op("Transpose", b.op("Tanh", x)))
    model = b.finish(b.op("Reshape", b.op("Sin", b.op("Cos", x)), early))
    calls = [[np.ones((rows, 4), np.float32)] for rows in (2, 5)]
    report = check(model, *calls, options={**CPU, "exclude_ops": "op:Sin"})
    assert left_to_host(report).keys() == {"Sin"}


def test_a_shape_from_an_earlier_region_is_data():
    b = Builder()
    x = b.input(["rows", 4])
    shape = b.op("Shape", x)
    first = b.op("Expand", b.input([1]), shape)
    model = b.finish(b.op("Expand", b.op("Sin", b.op("ReduceSum", first)), shape))
    calls = [[np.ones((rows, 4), np.float32), np.ones(1, np.float32)] for rows in (2, 5)]
    report = check(model, *calls, options={**CPU, "exclude_ops": "op:Sin"})
    assert left_to_host(report).keys() == {"Sin"}


def test_random_ops_stay_with_the_host_and_stay_random():
    b = Builder()
    noise = b.op("RandomUniformLike", np.zeros(8, np.float32))
    ours = hosts.load(b.finish(b.op("Add", b.input([8]), b.op("Neg", noise))), CPU)
    inputs = ours.random_inputs()
    assert not np.array_equal(ours.run(inputs), ours.run(inputs))
    kept = left_to_host(ours.report())
    assert kept.keys() == {"RandomUniformLike"}
    assert "its output is random" in kept["RandomUniformLike"]


def test_control_flow_reads_what_its_region_computed():
    b = Builder()
    captured = b.op("Tanh", b.input([3]))

    def branch(op):
        result = helper.make_tensor_value_info(op, TensorProto.FLOAT, [3])
        return helper.make_graph([helper.make_node(op, [captured], [op])], op, [], [result])

    chosen = b.op("If", b.input([], bool), then_branch=branch("Sin"), else_branch=branch("Neg"))
    calls = [[np.ones(3, np.float32), np.array(flag)] for flag in (True, False)]
    report = check(b.finish(b.op("Add", chosen, captured)), *calls)
    assert {node["region"] for node in report["nodes"]} == {0}


def test_strings_sequences_odd_types_and_high_ranks_never_leave_a_region():
    b = Builder(opset=21)
    x = b.op("Tanh", b.input([2]))
    text = b.op("Cast", x, to=TensorProto.STRING)
    item = b.op("SequenceAt", b.op("SequenceConstruct", x, x), np.int64(1))
    narrow = b.op("Cast", b.op("Cast", x, to=TensorProto.FLOAT8E4M3FN), to=TensorProto.FLOAT)
    deep = b.op("Sin", b.op("Reshape", x, np.array([1] * 8 + [2])))
    report = check(b.finish(text, b.op("Neg", item), b.op("Cos", narrow), deep))
    kept = sorted(node["op"] for node in report["nodes"] if node["target"] == "host")
    assert kept == ["Cast", "Reshape", "Sin"]
    reasons = " ".join(node["reason"]["text"] for node in report["nodes"])
    assert all(word in reasons for word in ["strings", "belongs with", "rank 9"])


def test_a_local_function_is_claimed_once_the_host_has_inlined_it():
    b = Builder()
    model = b.finish(b.op("Twice", b.op("Tanh", b.input([3])), domain="local"))
    body = [helper.make_node("Add", ["x", "x"], ["y"])]
    opsets = [helper.make_opsetid("", 13)]
    model.functions.append(helper.make_function("local", "Twice", ["x"], ["y"], body, opsets))
    report = check(model)
    assert [(n["op"], n["target"]) for n in report["nodes"]] == [("Tanh", "cpu"), ("Add", "cpu")]


@pytest.mark.parametrize(
    ("domain", "reason"),
    [("mine", "only the host's session"), ("com.microsoft", "kernels of its own")],
)
def test_the_applications_own_op_stays_with_the_host(domain, reason, build_folder):
    b = Builder()
    doubled = b.op("Double", b.op("Abs", b.op("Neg", b.input([3]))), domain=domain)
    library = str(build_folder / "fixtures" / "onnx_custom_op.so")
    model = b.finish(b.op("Sqrt", doubled))
    session = create(model, lambda settings: settings.register_custom_ops_library(library))
    got = session.run(None, {"input_0": np.array([2, 8, -18], np.float32)})[0]
    np.testing.assert_allclose(got, [2, 4, 6], rtol=1e-6)
    kept = left_to_host(report_of(session))
    assert kept.keys() == {"Double"}
    assert reason in kept["Double"]


# ---- What the writer must carry


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint64", "bool"]
)
def test_element_types(dtype):
    b = Builder()
    joined = b.op("Concat", b.input([2, 3], dtype), np.ones((1, 3), dtype), axis=0)
    assert left_to_host(check(b.finish(b.op("Transpose", joined)))) == {}


def test_four_bit_weights():
    b = Builder(opset=21)
    b.constants.append(helper.make_tensor("w", TensorProto.INT4, [3, 3], range(-4, 5)))
    weights = b.op("DequantizeLinear", "w", np.array([0.5, 1, 2], np.float32), axis=-1)
    assert left_to_host(check(b.finish(b.op("Add", b.input([3, 3]), weights)))) == {}


def test_attributes_of_every_kind_and_inputs_left_out():
    b = Builder()
    x = b.input(["steps", 1, 4])
    states = b.op("RNN", x, b.weights(2, 3, 4), b.weights(2, 3, 3), hidden_size=3,
                  direction="bidirectional", activations=["Tanh", "LeakyRelu"],
                  activation_alpha=[0.3, 0.3], clip=5.0)  # fmt: skip
    sevens = numpy_helper.from_array(np.array([7], np.int32))
    filled = b.op("ConstantOfShape", b.op("Shape", x), value=sevens)
    scaled = b.op("Scaler", x, domain="ai.onnx.ml", offset=[1.0], scale=[2.0])
    clipped = b.op("Clip", b.op("Gelu", x, domain="com.microsoft"), None, np.float32(0.1))
    assert left_to_host(check(b.finish(states, filled, scaled, clipped))) == {}


def test_an_old_opset():
    b = Builder(opset=7)
    x = b.op("Upsample", b.op("Clip", b.input([1, 1, 2, 2]), min=0.0), scales=[1.0, 1.0, 2.0, 2.0])
    model = b.finish(b.op("Slice", x, starts=[1], ends=[3], axes=[2]))
    model.ir_version = 3
    assert left_to_host(check(model)) == {}


def test_external_weights(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx_models.convnet(channels=32), path, save_as_external_data=True, size_threshold=0)
    assert left_to_host(check(path)) == {}


@pytest.mark.slow
def test_weights_over_protobufs_limit(tmp_path):
    rows, width = 300_000, 1000
    b = Builder()
    index = b.input([2], np.int64)
    for name in "ab":
        table = np.lib.format.open_memmap(tmp_path / name, "w+", np.float32, (rows, width))
        table[-1] = ord(name)
        table.flush()
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=table.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        tensor.external_data.add(key="offset", value=str(table.offset))
        b.constants.append(tensor)
    model = b.finish(b.op("Add", b.op("Gather", "a", index), b.op("Gather", "b", index)))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert left_to_host(check(tmp_path / "model.onnx", [np.array([0, rows - 1])])) == {}


# ---- Odd boundaries


def test_empty_tensors_and_scalars():
    b = Builder()
    joined = b.op("Concat", b.input(["rows", 2]), np.zeros((0, 2), np.float32), axis=0)
    model = b.finish(b.op("Tanh", joined), b.op("Neg", b.input([])))
    calls = [[np.ones((rows, 2), np.float32), np.array(3, np.float32)] for rows in (0, 2, 0)]
    assert left_to_host(check(model, *calls)) == {}


def test_inputs_of_unknown_rank():
    b = Builder()
    calls = [[np.ones(shape, np.float32)] for shape in [(), (2, 3), (4,)]]
    assert left_to_host(check(b.finish(b.op("Tanh", b.input(None))), *calls)) == {}


def test_outputs_that_are_inputs_constants_or_read_again():
    b = Builder()
    x, fixed = b.input([3]), b.constant(np.ones(3, np.float32))
    inner = b.op("Add", x, fixed)
    b.op("Sin", inner)
    model = b.finish(b.inputs[0], fixed, inner, b.op("Tanh", inner), b.op("Identity", x))
    assert left_to_host(check(model)).keys() <= {"Sin"}


def test_an_initializer_that_a_call_overrides():
    b = Builder()
    b.constant(np.ones(2, np.float32), b.input([2], name="bias"))
    session = create(b.finish(b.op("Add", b.input([2], name="x"), "bias")), lambda _: None)
    x = np.array([1, 2], np.float32)
    np.testing.assert_equal(session.run(None, {"x": x})[0], [2, 3])
    np.testing.assert_equal(session.run(None, {"x": x, "bias": -x})[0], [0, 0])


def test_stale_shapes_in_a_model_that_was_made_dynamic():
    b = Builder()
    model = b.finish(b.op("Tanh", b.op("Sin", b.op("Cos", b.input([1, 4])))))
    model = onnx.shape_inference.infer_shapes(model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    calls = [[np.ones((rows, 4), np.float32)] for rows in (1, 3)]
    check(model, *calls, options={**CPU, "exclude_ops": "op:Sin"})


def test_a_kernel_that_disagrees_with_the_inferred_shape():
    b = Builder(opset=19)
    x = b.input([1, 1, 10])
    model = b.finish(b.op("AveragePool", x, kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER"))
    check(model, *[[np.ones((1, 1, 10), np.float32)]] * 3)


def test_many_inputs_and_outputs():
    b = Builder()
    check(b.finish(*[b.op("Add", b.input([i + 1]), np.float32(i + 1)) for i in range(40)]))


def test_a_failed_call_names_the_users_node_and_harms_no_other():
    b = Builder()
    model = b.finish(b.op("Gather", np.arange(3.0), b.input([1], np.int64), name="lookup"))
    ours = hosts.load(model, CPU)
    with pytest.raises(Exception, match=r'"lookup".*out of data bounds'):
        ours.run([np.array([7])])
    assert ours.run([np.array([2])])[0] == 2


def test_concurrent_calls_get_their_own_answers():
    model = onnx_models.attention()
    alone, ours = hosts.load(model), hosts.load(model, CPU)
    start = threading.Barrier(4)

    def call_often(length):
        inputs = alone.random_inputs(length, [(1, length, 16)])
        wanted = alone.run(inputs)
        start.wait(60)
        return max(hosts.worst_error(ours.run(inputs), wanted) for _ in range(100))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call_often, [3, 8, 8, 21])) == [0] * 4
    assert ours.report()["counters"]["runs"] == 400


# ---- The host's settings


@pytest.mark.parametrize("threads", [1, 3])
def test_the_standby_has_the_hosts_threads(threads):
    assert hosts.load(onnx_models.convnet(), CPU, threads).report()["threads"] == threads


@pytest.mark.parametrize("how", ["level", "entry"])
def test_settings_that_change_the_hosts_answers_reach_the_standby(how):
    def configure(settings):
        if how == "level":
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        else:
            settings.add_session_config_entry("optimization.enable_gelu_approximation", "1")

    b = Builder()
    x = b.op("Conv", b.input([1, 16, 8, 8]), b.weights(16, 16, 3, 3))
    model = b.finish(b.op("BiasGelu", b.op("MatMul", x, b.weights(6, 6)), b.weights(1, 6)[0],
                          domain="com.microsoft"))  # fmt: skip
    usual = hosts.load(model)
    inputs = {"input_0": usual.random_inputs()[0]}
    settings = onnxruntime.SessionOptions()
    configure(settings)
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, inputs)
    if np.array_equal(wanted, usual.host.run(None, inputs)):
        pytest.skip("the setting changes no answer on this processor")
    np.testing.assert_equal(create(model, configure).run(None, inputs), wanted)


@pytest.mark.parametrize("how", ["optimized_model_filepath", "ep.context_enable"])
def test_a_host_that_saves_its_model_keeps_every_node(how, tmp_path, capfd):
    path = tmp_path / "saved.onnx"

    def configure(settings):
        if how == "optimized_model_filepath":
            settings.optimized_model_filepath = str(path)
        else:
            settings.add_session_config_entry(how, "1")
            settings.add_session_config_entry("ep.context_file_path", str(path))

    session = create(onnx_models.convnet(), configure)
    assert session.run(None, {"input_0": np.ones((1, 3, 16, 16), np.float32)})[0].shape == (1, 10)
    assert all(how in node["reason"]["text"] for node in report_of(session)["nodes"])
    assert how in capfd.readouterr().err
    assert path.exists() or how == "ep.context_enable"


def test_profiling_leaves_one_file(tmp_path):
    def configure(settings):
        settings.enable_profiling = True
        settings.profile_file_prefix = str(tmp_path / "profile")

    written = create(onnx_models.convnet(), configure).end_profiling()
    assert [str(path) for path in tmp_path.iterdir()] == [written]


def test_a_wrong_config_entry_fails_the_session():
    with pytest.raises(Exception, match=r"polcy.*policy"):
        create(onnx_models.convnet(), lambda s: s.add_session_config_entry("ep.deputy.polcy", "x"))


def test_a_closed_session_leaves_no_thread():
    def cycle():
        model = hosts.load(onnx_models.convnet(), CPU, threads=3)
        model.run(model.random_inputs())

    cycle()
    before = set(os.listdir("/proc/self/task"))
    for _ in range(3):
        cycle()
    assert len(set(os.listdir("/proc/self/task")) - before) < 2  # One may still be on its way out.
