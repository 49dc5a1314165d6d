"""The qnn backend, on Qualcomm's emulator. The faults are real ones, of onnxruntime-qnn 2.7."""

import json
import platform

import numpy as np
import onnx
import pytest
from PIL import Image

import hosts
import onnx_models
from onnx_models import Builder

pytest.importorskip("onnxruntime_qnn")
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator is for x86")

QNN = {"backends": "qnn:SM8650", "policy": "coverage", "planning": "wait"}


def serve(model, calls, tolerance=0.01, **options):
    """Checks each call's answer against the host's. Returns the report."""
    alone, ours = hosts.load(model), hosts.load(model, {**QNN, **options})
    for inputs in calls:
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) <= tolerance
        assert ours.session.wait(3000)
    return ours.report()


def random_calls(model, count=10):
    host = hosts.load(model)
    return [host.random_inputs(seed) for seed in range(count)]


def off_qnn(report):
    return {node["name"]: node["reason"] for node in report["nodes"] if node["target"] != "qnn"}


def assert_served(report):
    assert report["counters"]["planned_runs"] > 0
    assert report["counters"]["fallbacks"] == 0


@pytest.mark.parametrize("make", ["convnet", "quantized_convnet", "attention"])
def test_a_small_model_runs_whole_and_untimed(make, capfd):
    model = getattr(onnx_models, make)()
    shapes = [(1, 5, 16)] if make == "attention" else None
    report = serve(
        model, [hosts.load(model).random_inputs(n, shapes) for n in range(10)], 0.06, max_error=0.06
    )
    assert_served(report)
    assert [(s["target"], s["source"], s["latency_ms"]) for s in report["slices"]] == [
        ("qnn", "simulated", None)
    ]
    assert capfd.readouterr().out == ""


def test_a_quantiser_compiles_with_no_neighbour():
    b = Builder()
    x = b.op("QuantizeLinear", b.input([1, 2, 4, 4]), np.float32(0.01), np.uint8(128))
    x = b.op("BitShift", x, np.uint8(1), direction="RIGHT", name="foreign")
    model = b.finish(b.op("DequantizeLinear", x, np.float32(0.01), np.uint8(0)))
    assert off_qnn(serve(model, random_calls(model, 1))).keys() == {"foreign"}


def test_integer_convolutions_keep_their_scale_across_a_split_and_a_pool():
    b, scaled = Builder(), (np.float32(0.02), np.uint8(128))
    x = b.op("Reshape", b.input([1, 8, 64]), np.array([1, 8, 8, 8]))
    first, second = b.op("Split", b.op("QuantizeLinear", x, *scaled), axis=1, outputs=2)
    weights = b.random.integers(-40, 40, (4, 4, 1, 1), np.int8), np.float32(0.01), np.int8(0)
    pooled = b.op("MaxPool", second, kernel_shape=[2, 2])
    results = first, b.op("QLinearConv", pooled, *scaled, *weights, *scaled)
    model = b.finish(*(b.op("DequantizeLinear", each, *scaled) for each in results))
    report = serve(model, random_calls(model), tolerance=0.06, max_error=0.06)
    assert_served(report)
    assert [each["target"] for each in report["slices"]] == ["qnn"]
    assert off_qnn(serve(model, random_calls(model, 1), tolerance=0.06, rewrites="off"))


def test_the_emulator_is_never_chosen_for_speed():
    model = onnx_models.convnet()
    report = serve(model, random_calls(model, 2), tolerance=0, policy="fastest")
    assert {node["reason"]["code"] for node in report["nodes"]} == {"untimed"}


def test_qnns_reasons_reach_the_users_nodes():
    b = Builder()
    x = b.op("Erf", b.conv(b.input([1, 3, 8, 8]), 3, 4), name="my/erf")
    x = b.op("MaxPool", b.conv(x, 4, 4), kernel_shape=[2, 2], dilations=[2, 2], name="my/pool")
    model = b.finish(x)
    reasons = off_qnn(serve(model, random_calls(model, 1), rewrites="off"))
    assert reasons.keys() == {"my/erf", "my/pool"}
    assert reasons["my/erf"]["code"] == "unsupported"
    assert "`my/erf` will not be assigned" in reasons["my/erf"]["text"]
    assert reasons["my/pool"]["code"] == "partly_supported"
    assert "only supports dilations 1" in reasons["my/pool"]["text"]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--backends", "qnn:SM1"], "Unrecognized soc_model 'SM1'"),
        (["--backends", "qnn:9999"], "QNN does not start for 9999"),
        (["--backends", "qnn", "--qnn.performance_mode", "turbo"], 'saver, not "turbo"'),
        (["--backends", "qnn", "--qnn.library", "/nowhere/qnn.so"], "/nowhere/qnn.so"),
        (["--backends", "qnn", "--qnn.performance_mode", "burst"], None),
    ],
)
def test_listing(cli, flags, problem):
    rows = json.loads(cli("backends", "--json", *flags, status=None).stdout)["backends"]
    row = next(row for row in rows if row["kind"] == "qnn")
    assert not row["default"]
    assert problem in row["problem"] if problem else row["source"] == "emulated"


# ---- Faults. Each makes the guilty node from a tensor, and gives the inputs that bring it out.


def old_clip(b, random):
    b.opsets[""] = 9
    x = b.op("Clip", b.input([1, 16]), min=0.0, max=6.0, name="guilty")
    return x, random.uniform(-2, 12, (1, 16))


def large_sum(b, random):
    x = b.op("ReduceSum", b.input([4, 256]), np.array([1]), name="guilty")
    return x, random.uniform(900, 1100, (4, 256))


def bare_uint8_pool(b, random):
    x = b.op("MaxPool", b.input([1, 2, 4, 4], np.uint8), kernel_shape=[2, 2], name="guilty")
    return x, random.integers(0, 256, (1, 2, 4, 4))


def hard_sigmoid(b, random):
    return b.op("HardSigmoid", b.input([1, 2, 4, 4]), name="guilty"), random.normal(
        size=(1, 2, 4, 4)
    )


def wide_integers(b, random):
    x = b.op("Add", b.input([8], np.int64), np.int64(1), name="guilty")
    return x, 2**33 + random.integers(0, 100, 8)


def floored_resize(b, random):
    x = b.op("Resize", b.input([1, 1, 4, 4]), None, np.array([1, 1, 2, 2], np.float32),
             mode="nearest", nearest_mode="floor", name="guilty")  # fmt: skip
    return x, random.normal(size=(1, 1, 4, 4))


def ceiled_pool(b, random):
    x = b.op("AveragePool", b.input([1, 1, 4, 4]), kernel_shape=[3, 3], strides=[2, 2],
             ceil_mode=1, count_include_pad=1, name="guilty")  # fmt: skip
    return x, random.uniform(0.5, 1.5, (1, 1, 4, 4))


def tiny_log(b, random):
    return b.op("Log", b.input([8]), name="guilty"), random.uniform(1e-9, 9e-9, 8)


def tiny_reciprocal(b, random):
    return b.op("Reciprocal", b.input([8]), name="guilty"), random.uniform(1e-6, 9e-6, 8)


def with_fault(fault, count):
    """The model, with an innocent branch beside the guilty one, and `count` calls."""
    calls = []
    for seed in range(count):
        b, random = Builder(), np.random.default_rng(seed)
        guilty, values = fault(b, random)
        model = b.finish(guilty, b.conv(b.input([1, 3, 4, 4]), 3, 4, name="innocent"))
        dtype = hosts.load(model).inputs[0].dtype
        calls.append([values.astype(dtype), random.random((1, 3, 4, 4), np.float32)])
    return model, calls


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (old_clip, "inaccurate"),
        (large_sum, "inaccurate"),
        (bare_uint8_pool, "unsupported"),
        (wide_integers, "inaccurate"),
        (floored_resize, "inaccurate"),
        (ceiled_pool, "inaccurate"),
        (tiny_log, "inaccurate"),
        (tiny_reciprocal, "inaccurate"),
    ],
)
def test_a_fault_met_in_tuning_moves_only_its_node(fault, code):
    report = serve(*with_fault(fault, 10))
    assert {name: reason["code"] for name, reason in off_qnn(report).items()} == {"guilty": code}
    assert report["counters"]["planned_runs"] > 0


def test_a_node_that_is_accepted_and_fails_to_compile():
    """Chip 0 is QNN's "unknown", for which alone this happens."""
    reasons = off_qnn(serve(*with_fault(hard_sigmoid, 2), backends="qnn:0"))
    assert reasons.keys() == {"guilty"}
    assert reasons["guilty"]["code"] == "compile_failed"
    assert "1002" in reasons["guilty"]["text"]


@pytest.mark.parametrize("fault", [large_sum, wide_integers, tiny_log])
def test_a_fault_first_met_in_probation_never_shows(fault):
    model, calls = with_fault(fault, 8)
    harmless = [[(1 + np.abs(x) % 2).astype(x.dtype), rest] for x, rest in calls[:2]]
    report = serve(model, harmless + calls)
    assert off_qnn(report)["guilty"]["code"] == "inaccurate"


# ---- Contexts


@pytest.mark.usefixtures("named_cache")
def test_a_warm_start_loads_the_context():
    model = onnx_models.convnet()
    calls = random_calls(model)
    assert serve(model, calls)["counters"]["compiles"] > 0
    report = serve(model, calls)
    assert_served(report)
    assert (report["counters"]["compiles"], report["counters"]["loads"]) == (0, 1)


def test_a_bundle_loads_for_its_own_chip_alone(cli, tmp_path):
    model, bundle = tmp_path / "model.onnx", tmp_path / "model.bundle"
    model.write_bytes(onnx_models.convnet().SerializeToString())
    shared_options = ["--backends", "qnn:SM8650", "--policy", "coverage", "--threads", 1]
    cli("plan", model, *shared_options, "--save", bundle)
    frozen = {"bundle": bundle, "planning": "off", "cache_dir": "off"}

    report = serve(model, random_calls(model), **frozen)
    assert_served(report)
    assert report["regions"][0]["origin"] == "bundle"
    assert report["counters"]["compiles"] == 0

    report = serve(model, random_calls(model, 2), tolerance=0, **frozen, backends="qnn:SM8550")
    assert report["counters"]["planned_runs"] == 0
    assert any("SM8650" in event["text"] for event in report["events"])


# ---- Real models


def photos(shared, size, count, channels_first=True):
    for path in sorted(shared.glob("inputs/photos/*.jpg"))[:count]:
        pixels = np.asarray(Image.open(path).convert("RGB").resize((size, size)), np.float32)
        pixels = (pixels / 127.5 - 1)[None]
        yield [np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) if channels_first else pixels]


def test_mnist(shared):
    digits = np.fromfile(shared / "inputs/mnist/images-1000.idx3-ubyte", np.uint8, offset=16)
    calls = [[x] for x in digits.reshape(-1, 1, 1, 28, 28)[:10].astype(np.float32) / 255]
    report = serve(shared / "models/onnx/mnist_cnn_fp32.onnx", calls)
    assert_served(report)
    assert off_qnn(report) == {}


def test_quantised_keyword_spotting(shared):
    path = shared / "models/onnx/kws_cnn_qdq_int8.onnx"
    report = serve(path, random_calls(path), tolerance=0.06)
    assert_served(report)
    assert off_qnn(report) == {}


@pytest.mark.vendors
def test_mobilenet(shared):
    report = serve(shared / "models/onnx/mobilenet_v2_035_128_fp32.onnx", photos(shared, 128, 10))
    assert_served(report)
    assert off_qnn(report) == {}


@pytest.mark.vendors
def test_shufflenet_which_plain_qnn_cannot_load(shared):
    path = shared / "models/onnx/shufflenet_v2_224_int8.onnx"
    report = serve(path, photos(shared, 224, 10), tolerance=0.09, rewrites="off")
    assert {n["reason"]["code"] for n in report["nodes"] if n["op"] == "MaxPool"} == {"unsupported"}


@pytest.mark.vendors
def test_shufflenet_under_a_budget_that_it_can_keep(shared):
    """Rounding this model's input to fp16 moves its logits by 10% on the CPU too."""
    path = shared / "models/onnx/shufflenet_v2_224_int8.onnx"
    report = serve(path, photos(shared, 224, 3), tolerance=0.25, max_error=0.25)
    assert_served(report)
    assert {n["op"] for n in report["nodes"] if n["target"] != "qnn"} <= {
        "QLinearAdd",
        "DequantizeLinear",
    }


def blamed_ops(report):
    reasons = [(n["op"], n["reason"]["code"]) for n in report["nodes"] if n["target"] != "qnn"]
    assert {code for _, code in reasons} <= {"inaccurate", "constant"}
    return {op for op, code in reasons if code == "inaccurate"}


def test_a_cut_out_like_deeplab():
    b = Builder(opset=9)
    x = b.input([1, 3, 12, 12])
    for block in range(4):
        x = b.op("Clip", b.conv(x, 8 if block else 3, 16, size=1), min=0.0, max=6.0)
        x = b.conv(x, 16, 8)
    model = b.finish(b.op("Upsample", x, np.array([1, 1, 2, 2], np.float32)))
    report = serve(model, random_calls(model))
    assert blamed_ops(report) == {"Clip"}


def test_a_cut_out_like_magika():
    """A layer norm, written out, whose sum of squares is too large for fp16."""
    b = Builder(opset=15)
    x = b.op("MatMul", b.input([1, 64, 32]), 30 * b.weights(32, 32))
    total = b.op("ReduceSum", b.op("Mul", x, x), np.array([1, 2]), name="guilty")
    spread = b.op("Sqrt", b.op("Mul", total, np.float32(1 / 2048)))
    model = b.finish(b.op("Tanh", b.op("MatMul", b.op("Div", x, spread), b.weights(32, 8))))
    report = serve(model, random_calls(model))
    assert off_qnn(report)["guilty"]["code"] == "inaccurate"
    assert blamed_ops(report) <= {"ReduceSum", "Mul"}
    assert all(n["target"] == "qnn" for n in report["nodes"] if n["op"] == "MatMul")


@pytest.mark.vendors
def test_the_backbone_of_deeplab_on_small_photos(shared):
    model = onnx.load(shared / "models/onnx/deeplabv3_mnv2_257_fp32.onnx")
    features = next(node.input[0] for node in model.graph.node if node.op_type == "AveragePool")
    model = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(
        [model.graph.input[0].name], [features]
    )
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for side in model.graph.input[0].type.tensor_type.shape.dim[1:3]:
        side.dim_value = 33
    report = serve(model, photos(shared, 33, 10, channels_first=False), tolerance=0.03)
    assert blamed_ops(report) == {"Clip"}
    assert report["counters"]["planned_runs"] > 0


@pytest.mark.vendors
def test_deeplab(shared):
    path = shared / "models/onnx/deeplabv3_mnv2_257_fp32.onnx"
    report = serve(path, photos(shared, 257, 3, channels_first=False))
    # Without the faulty nodes, fp16's rounding is still over budget, and more leave for that.
    # How many depends on cpu's times.
    others = [n for n in report["nodes"] if "rounding adds up" not in str(n["reason"])]
    assert blamed_ops({"nodes": others}) == {"Clip"}
    assert any(n["target"] == "qnn" for n in others if n["op"] == "Conv")
    assert report["counters"]["planned_runs"] > 0


@pytest.mark.vendors
def test_magika(shared):
    texts = [np.fromfile(path, np.uint8) for path in sorted(shared.glob("inputs/labels/*net*"))]
    texts += [np.fromfile(path, np.uint8) for path in sorted(shared.glob("inputs/audio/*"))[:2]]
    calls = [[np.concatenate([x[:1024], x[-1024:]]).astype(np.int32)[None]] for x in texts]
    report = serve(shared / "models/onnx/magika_v3_3_fp32.onnx", calls)
    assert "ReduceSum" in blamed_ops(report)
    assert all(n["target"] == "qnn" for n in report["nodes"] if n["op"] in ("Conv", "MatMul"))
