"""quantize=int8. No test depends on a race: a pin, or policy=coverage, chooses the target."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import hosts
import onnx_models
import passes
import tflite_models
from trials import Trial

ON_CPU = {"backends": "cpu", "quantize": "int8", "pin": "op:*=cpu+int8", "planning": "wait"}
RECORDER = f"npu=executable:{hosts.CHECKOUT}/tests/fixtures/recorder/recorder.py"
RELU = {"fused_activation_function": schema.ActivationFunctionType.RELU}
BOTH = pytest.mark.parametrize("suffix", ["tflite", "onnx"])
LOUD = 300


def convnet(suffix, seed=0, opset=13):
    """A residual block between two convolutions, and a dense layer."""
    if suffix == "tflite":
        m = tflite_models.Builder(seed=seed)
        x = m.conv(m.input((1, 8, 8, 4)), 8, **RELU)
        x = m.op("ADD", [m.conv(m.depthwise(x, **RELU), 8, size=1), x], x.shape)
        x = m.op("RELU6", [m.conv(x, 8, stride=2)], (1, 4, 4, 8))
        x = m.op("RESHAPE", [x, m.constant(np.array([1, 128], "int32"))], (1, 128))
        return m.finish(m.dense(x, 32))
    b = onnx_models.Builder(opset, seed)
    x = b.op("Relu", b.conv(b.input([1, 4, 8, 8]), 4, 8))
    y = b.op("Relu", b.op("Conv", x, b.weights(8, 1, 3, 3), group=8, pads=[1] * 4))
    x = b.op("Add", b.conv(y, 8, 8, size=1), x)
    x = b.op("Flatten", b.op("Relu", b.conv(x, 8, 8, strides=[2, 2])))
    y = b.op("Gemm", x, b.weights(32, 128), np.zeros(32, "float32"), transB=1)
    return b.finish(y).SerializeToString()


def with_a_sensitive_layer():
    """The third convolution reads only the quiet channels of a tensor that has a loud one."""
    b = onnx_models.Builder()
    x = b.op("Tanh", b.conv(b.input([1, 4, 8, 8]), 4, 8))
    loud, deaf = b.weights(8, 8, 3, 3), b.weights(8, 8, 3, 3)
    loud[0] *= LOUD
    deaf[:, 0] = 0
    x = b.op(
        "Conv", b.op("Conv", x, loud, pads=[1] * 4, name="loud"), deaf, pads=[1] * 4, name="deaf"
    )
    for _ in range(3):
        x = b.conv(b.op("Tanh", x), 8, 8)
    return b.finish(x).SerializeToString()


def write_samples(folder, model, count=12, make=None):
    folder.mkdir(exist_ok=True)
    host = hosts.load(model)
    for n in range(count):
        np.save(folder / f"{n:02}.npy", make(n) if make else host.random_inputs(1000 + n)[0])
    return folder


def in_int8(report):
    return [
        node["name"] or node["op"] for node in report["nodes"] if "quantisation" in node["rewrites"]
    ]


def serve(model, tmp_path, tolerance=0.1, **options):
    """A trial whose probation has ended on inputs that the tuner never saw."""
    samples = write_samples(tmp_path / "samples", model)
    trial = Trial(model, tolerance=tolerance, **{**ON_CPU, "samples": samples, **options}).serve()
    assert 0 < trial.error() <= tolerance
    assert trial.counters["fallbacks"] == 0
    return trial


def serve_on_recorder(model, tmp_path, given_as, scheme=None, **more):
    """Also gives the largest slice that the device was shown."""
    folder = tmp_path / "slices"
    folder.mkdir()
    options = {"backends": RECORDER, "pin": "", "policy": "coverage", "npu.folder": folder}
    options |= {"npu.format": given_as, "npu.int8": json.dumps(scheme or {})}
    trial = serve(model, tmp_path, **options, **more)
    return trial, max((file.read_bytes() for file in folder.iterdir()), key=len)


def conversions(model):
    """The values, scale and zero point of each DequantizeLinear. An activation has no values."""
    graph = onnx.load_from_string(model).graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    return [
        [constants.get(x) for x in n.input] for n in graph.node if n.op_type == "DequantizeLinear"
    ]


# ---- The budget ----


@BOTH
def test_a_float_model_runs_in_int8_within_the_default_budget(suffix, tmp_path):
    trial = serve(convnet(suffix), tmp_path)
    layers = [
        n
        for n in trial.report["nodes"]
        if "conv" in n["op"].lower() or n is trial.report["nodes"][-1]
    ]
    assert all("quantisation" in node["rewrites"] for node in layers)
    assert "int8 weights alone" in trial.report["nodes"][-1]["rewrites"]
    (output,) = trial.region["accuracy"]["outputs"]
    assert output["budget"] == pytest.approx(np.sqrt(1 - 0.99**2), abs=1e-3)
    assert output["cosine"] >= 0.99


def test_the_samples_that_give_the_ranges_do_not_judge(tmp_path):
    model = convnet("onnx")
    ours = hosts.load(model, {**ON_CPU, "samples": write_samples(tmp_path / "samples", model)})
    calibrating = [np.load(tmp_path / "samples" / f"{n:02}.npy") for n in range(12) if n % 3 != 1]
    for x in calibrating:
        ours.run([x])
    (region,) = ours.report()["regions"]
    assert (region["accuracy"]["real_samples"], region["accuracy"]["synthetic_samples"]) == (4, 0)
    assert region["state"] == "probation"


def test_only_the_sensitive_layers_stay_in_float_and_the_slice_stays_whole(tmp_path):
    trial = serve(with_a_sensitive_layer(), tmp_path, tolerance=0.14)
    quantized = in_int8(trial.report)
    assert not {"loud", "deaf"} & set(quantized)
    assert sum(name.startswith("Conv") for name in quantized) == 4
    assert len(trial.report["slices"]) == 1


def test_openvino_keeps_the_sensitive_layers_in_float_too(tmp_path):
    pytest.importorskip("openvino")
    options = {"backends": "openvino", "pin": "op:*=openvino+int8", "tolerance": 0.14}
    trial = serve(with_a_sensitive_layer(), tmp_path, **options)
    assert in_int8(trial.report) and "deaf" not in in_int8(trial.report)
    assert len(trial.report["slices"]) == 1


def test_a_tighter_cosine_keeps_more_in_float(tmp_path):
    model = convnet("onnx")
    usual, tight = (
        serve(model, tmp_path),
        serve(model, tmp_path, min_cosine=0.9997, tolerance=0.025),
    )
    assert 0 < len(in_int8(tight.report)) < len(in_int8(usual.report))


def test_an_input_beyond_the_ranges_gets_the_float_answer(tmp_path):
    trial = serve(convnet("tflite"), tmp_path, spot_check_share=0)
    assert trial.error([20 * trial.inputs()[0]]) < 1e-5


def test_without_the_option_nothing_is_quantised_and_the_advice_says_what_it_would_gain(tmp_path):
    model = onnx_models.convnet(channels=32, size=32).SerializeToString()
    trial = Trial(
        model, backends="sim:generic", tolerance=0.02, samples=write_samples(tmp_path / "s", model)
    )
    assert not in_int8(trial.call().report)
    assert not [t for node in trial.report["nodes"] for t in node["targets"] if "+int8" in t]


# ---- Samples ----


def test_a_host_waits_for_live_inputs_that_differ():
    trial = Trial(convnet("onnx"), **ON_CPU, strict=True)
    still = trial.inputs()[0]
    for n in range(20):
        trial.call(inputs=[still + np.float32(n / 1000)]).settle()
    assert not in_int8(trial.report)
    assert "waits for 8 real inputs" in trial.events("uncalibrated")[0]["text"]
    trial.tolerance = 0.1
    trial.call_until(lambda t: in_int8(t.report))
    assert trial.seed == 16


@pytest.mark.parametrize(
    ("count", "is_alike", "reason"),
    [(0, False, "needs real samples"), (7, False, "too few samples"), (12, True, "too alike")],
)
def test_the_command_refuses_samples_that_cannot_calibrate(cli, tmp_path, count, is_alike, reason):
    model = convnet("tflite")
    (tmp_path / "model.tflite").write_bytes(model)
    first = hosts.load(model).random_inputs()[0]
    make = (lambda n: first + np.float32(n / 500)) if is_alike else None
    samples = ["--samples", write_samples(tmp_path / "s", model, count, make)] if count else []
    for command in ("plan", "run"):
        done = cli(
            command,
            tmp_path / "model.tflite",
            "--quantize=int8",
            "--backends=cpu",
            *samples,
            status=2,
        )
        assert reason in done.stderr


def test_a_bundle_carries_the_ranges_and_the_float_layers(cli, tmp_path):
    model, bundle = with_a_sensitive_layer(), tmp_path / "model.bundle"
    (tmp_path / "model.onnx").write_bytes(model)
    flags = [f"--{key}={value}" for key, value in ON_CPU.items()]
    samples = write_samples(tmp_path / "samples", model)
    planned = cli(
        "plan", tmp_path / "model.onnx", *flags, "--samples", samples, "--save", bundle, "--json"
    )
    stored = {**ON_CPU, "bundle": bundle, "planning": "off", "cache_dir": "off"}
    trial = Trial(model, tolerance=0.14, **stored).serve()
    assert in_int8(trial.report) == in_int8(json.loads(planned.stdout))
    assert 0 < trial.error() < 0.14
    refused = Trial(model, **{**stored, "quantize": "off", "pin": ""}).call()
    assert "`quantize` is off" in refused.events("bundle_refused")[0]["text"]


def test_the_ranges_are_found_again_only_when_their_folder_changes(tmp_path):
    model = convnet("onnx")
    first, other = (write_samples(tmp_path / name, model) for name in ("first", "other"))

    def origin(**more):
        return Trial(model, tolerance=0.1, **ON_CPU, **more).call().region["origin"]

    assert [origin(samples=first), origin(), origin(samples=other)] == ["tuned", "cache", "cache"]
    write_samples(first, model, 15)
    assert origin(samples=first) == "tuned"


# ---- Schemes ----


@BOTH
def test_a_tflite_npu_without_floats_is_shown_only_integers(suffix, tmp_path):
    trial, shown = serve_on_recorder(
        convnet(suffix), tmp_path, "tflite", **{"npu.types": "int8 int32"}
    )
    assert set(trial.targets) == {"npu"}
    types = {tensor.type for tensor in tflite_models.parse(shown).subgraphs[0].tensors}
    assert types == {schema.TensorType.INT8, schema.TensorType.INT32}
    assert not {"QUANTIZE", "RELU", "RELU6"} & set(passes.ops_of(shown))


def test_sensitive_layers_leave_an_npu_without_floats(tmp_path):
    more = {"npu.types": "int8 int32", "tolerance": 0.14}
    trial, _ = serve_on_recorder(with_a_sensitive_layer(), tmp_path, "tflite", **more)
    off = {
        node["name"]: node["reason"] for node in trial.report["nodes"] if node["target"] == "cpu"
    }
    assert {"loud", "deaf"} <= set(off) and len(off) <= 3
    assert off["deaf"]["code"] == "inaccurate" and "stay in float" in off["deaf"]["text"]


@BOTH
def test_a_device_gets_the_scheme_that_it_declares(suffix, tmp_path):
    scheme = {"symmetric": True, "weights": "per-tensor", "weight_bits": 7}
    _, shown = serve_on_recorder(convnet(suffix), tmp_path, "onnx", scheme, tolerance=0.14)
    found = conversions(shown)
    weights = [values for values, _, _ in found if values is not None and values.dtype == np.int8]
    assert len(weights) == 5 and all(np.abs(values).max() == 63 for values in weights)
    assert all(scale.size == 1 and not zero_point.any() for _, scale, zero_point in found)


@BOTH
def test_unsigned_activations_have_widened_ranges(suffix, tmp_path):
    _, shown = serve_on_recorder(convnet(suffix), tmp_path, "onnx", {"activations": "uint8"})
    found = conversions(shown)
    activations = [(scale, zero_point) for values, scale, zero_point in found if values is None]
    assert all(zero_point.dtype == np.uint8 for _, zero_point in activations)
    assert 255 * activations[0][0] == pytest.approx(2 * 1.25, rel=0.01)
    assert any(values is not None and scale.size == 8 for values, scale, _ in found)


def test_the_bias_makes_up_for_the_rounding_of_the_weights(tmp_path):
    """All but one weight of each output round to zero, and their data is near 1."""
    b = onnx_models.Builder()
    weights = np.full((4, 64, 1, 1), 0.003, "float32")
    weights[:, 0] = 1
    model = b.finish(b.op("Conv", b.input([1, 64, 4, 4]), weights)).SerializeToString()

    def make(n):
        return np.random.default_rng(n).uniform(0.5, 1.5, (1, 64, 4, 4)).astype("float32")

    samples = write_samples(tmp_path / "samples", model, make=make)
    trial = Trial(model, **ON_CPU, samples=samples)
    assert 0 < trial.error([make(100)]) < 0.02  # Without the correction it is 16%.


@pytest.mark.parametrize("opset", [8, 11])
def test_an_old_opset_is_quantised_too(opset, tmp_path):
    report = serve(convnet("onnx", opset=opset), tmp_path).report
    assert sum(name.startswith("Conv") for name in in_int8(report)) == 4


def test_samples_reach_a_model_that_lists_its_weights_as_inputs(tmp_path):
    model = onnx.load_from_string(convnet("onnx", opset=8))
    model.ir_version = 3
    for each in model.graph.initializer:
        listed = onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        model.graph.input.append(listed)
    samples = write_samples(tmp_path / "samples", model)
    assert in_int8(Trial(model, tolerance=0.1, **ON_CPU, samples=samples).call().report)


def in_old_spelling(opset):
    """Every op that opset 13 spells in another way."""
    b = onnx_models.Builder(opset)
    x, scales = b.input([1, 4, 3, 5]), np.array([1, 1, 2, 3], "float32")
    ones = np.ones(4, "float32")

    def op(name, since, x, outputs=1, **moved):
        if opset < since:
            return b.op(name, x, outputs=outputs, **moved)
        values = [np.array(v, "float32" if isinstance(v, float) else None) for v in moved.values()]
        return b.op(name, x, *values, outputs=outputs)

    x = b.op("BatchNormalization", x, *[ones] * 4, **({"spatial": 1} if opset < 9 else {}))
    x = b.op("Dropout", x, outputs=2, **({"ratio": 0.3} if opset < 12 else {}))[0]
    for mode in ("nearest", "linear"):
        if opset < 9:
            x = b.op("Upsample", x, scales=scales.tolist(), mode=mode)
        else:
            no_region = [np.zeros(0, "float32")] * (opset > 10)
            x = b.op("Resize" if opset > 9 else "Upsample", x, *no_region, scales, mode=mode)
    x = op("Pad", 11, op("Clip", 11, x, min=-0.5, max=0.25), pads=[0, 0, 1, 2] * 2, value=0.75)
    x = op("Slice", 10, x, starts=[0, 2], ends=[7, -1], axes=[2, 3])
    x, rest = b.op("Split", x, outputs=2, axis=1, split=[3, 1])
    rest = b.op(
        "Unsqueeze",
        b.op("Squeeze", op("TopK", 10, rest, 2, k=3 if opset < 10 else [3])[0], axes=[1]),
        axes=[0],
    )
    return b.finish(b.op("Softmax", b.op("ReduceSum", x, axes=[2, 3])), rest)


@pytest.mark.parametrize("opset", range(7, 13))
def test_an_old_opset_is_spelt_anew_exactly(opset):
    done = passes.apply(in_old_spelling(opset), "opset_13_pass")
    after = onnx.load_from_string(done.after)
    onnx.checker.check_model(after)
    assert [each.version for each in after.opset_import] == [13]
    assert done.error() < 1e-6


def test_an_opset_stays_if_one_op_would_change_its_meaning():
    b = onnx_models.Builder(11)
    model = b.finish(b.op("Softmax", b.op("Relu", b.input([1, 3, 4]))))
    assert not passes.apply(model, "opset_13_pass").has_changed


def test_one_calibration_serves_a_range_of_sizes(tmp_path):
    model = onnx_models.convnet(size="side").SerializeToString()
    trial = Trial(model, tolerance=0.14, **ON_CPU)
    sizes = [[(1, 3, side, side)] for side in (8, 12, 16, 20, 24)]
    for n in range(60):
        trial.call(inputs=trial.inputs(shapes=sizes[n % len(sizes)])).settle()
    assert in_int8(trial.report)
    assert 0 < trial.error(trial.inputs(shapes=[(1, 3, 14, 14)])) < 0.14


def random_onnx(seed):
    b = onnx_models.Builder(int(np.random.default_rng(seed).choice([11, 13, 18])), seed)
    x = first = b.conv(b.input([1, 4, 8, 8]), 4, 4)
    steps = [
        lambda x: b.op("Relu", b.conv(x, 4, 4)),
        lambda x: b.op("Clip", b.conv(x, 4, 4, size=1), np.float32(-0.5), np.float32(1)),
        lambda x: b.op("Conv", x, b.weights(4, 2, 3, 3), group=2, pads=[1] * 4),
        lambda x: b.op("ConvTranspose", x, b.weights(4, 4, 3, 3), pads=[1] * 4),
        lambda x: b.op(b.random.choice(["Add", "Sub"]), x, first),
        lambda x: b.op("Mul", x, b.op("Sigmoid", b.op("GlobalAveragePool", x))),
        lambda x: b.op("Div", b.op("Add", x, np.float32(0.5)), np.float32(3)),
        lambda x: b.op(b.random.choice(["Tanh", "LeakyRelu", "Abs"]), x),
        lambda x: b.op(
            b.random.choice(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=[1] * 4
        ),
        lambda x: b.conv(b.op("Concat", b.op("Relu", x), first, axis=1), 8, 4),
        lambda x: b.op("Conv", b.op("Pad", x, np.array([0, 0, 1, 1] * 2)), b.weights(4, 4, 3, 3)),
        lambda x: b.op("MatMul", b.op("Transpose", x, perm=[0, 1, 3, 2]), b.weights(8, 8)),
    ]
    for choice in b.random.integers(len(steps), size=6):
        x = steps[choice](x)
    return b.finish(x).SerializeToString()


@pytest.mark.parametrize("seed", passes.seeds(3, 36))
def test_random_models_are_quantised_without_a_fault(seed, tmp_path):
    model = random_onnx(seed)
    if seed % 3 == 0:
        trial = serve(model, tmp_path, tolerance=0.14)
    else:
        trial, _ = serve_on_recorder(
            model, tmp_path, ("tflite", "onnx")[seed % 3 - 1], tolerance=0.14
        )
    assert in_int8(trial.report)
    assert not [event for event in trial.report["events"] if event["level"] != "info"]


# ---- Real models, with vendors' own software ----


def photos(shared, folder, size, scale, planar=False):
    """Writes 18 as samples, and gives the other 12."""
    arrays = []
    for path in sorted(shared.glob("inputs/photos/*.jpg")):
        pixels = scale(np.asarray(Image.open(path).convert("RGB").resize(size), "float32"))[None]
        arrays.append(np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) if planar else pixels))
    folder.mkdir()
    for n, array in enumerate(arrays):
        if n % 5 < 3:
            np.save(folder / f"{n:02}.npy", array)
    return [array for n, array in enumerate(arrays) if n % 5 >= 3]


def share_on(report, target):
    work = [(node["macs"] or 0, node["target"] == target) for node in report["nodes"]]
    return sum(macs for macs, is_there in work if is_there) / sum(macs for macs, _ in work)


def cosine_on(ours, alone, inputs):
    got, wanted = (np.ravel([side.run([x])[0] for x in inputs]) for side in (ours, alone))
    return got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted)


@pytest.mark.slow
def test_one_command_takes_a_float_onnx_model_to_ethos_u(cli, shared, tmp_path):
    model = shared / "models/onnx/mobilenet_v2_035_128_fp32.onnx"
    unseen = photos(shared, tmp_path / "samples", (128, 128), lambda x: x / 127.5 - 1, planar=True)

    def plan(*flags):
        usual = ["--backends=ethos-u:u55-128", "--policy=coverage", "--json"]
        return json.loads(cli("plan", model, *usual, *flags).stdout)

    report = plan("--samples", tmp_path / "samples", "--quantize=int8")
    assert share_on(report, "ethos-u") >= 0.9

    # A new limit on time has the same ranges judged again, on the folder that is named now.
    others = write_samples(tmp_path / "unseen", model, len(unseen), unseen.__getitem__)
    again = plan("--samples", others, "--quantize=int8", "--max-latency-ms=1000")
    assert not {"calibrated", "inaccurate"} & {event["kind"] for event in again["events"]}
    assert in_int8(again) == in_int8(report) and share_on(again, "ethos-u") >= 0.9
    accuracy = again["regions"][0]["accuracy"]
    assert accuracy["real_samples"] == len(unseen) and accuracy["judged_on"]
    assert 0.99 <= accuracy["outputs"][0]["cosine"] < 1

    (advice,) = plan("--samples", others)["advice"]
    assert "with quantize=int8 and real samples, ethos-u could take" in advice["text"]


@pytest.mark.vendors
@pytest.mark.parametrize("chip", ["SM8650", "SM8350"])  # The second has no float16.
def test_a_float_tflite_model_runs_in_int8_on_qualcomms_emulator(shared, tmp_path, chip):
    pytest.importorskip("onnxruntime_qnn")
    model = shared / "models/tflite/mlperf_resnet8_fp32.tflite"
    unseen = photos(shared, tmp_path / "samples", (32, 32), lambda pixels: pixels)
    options = {"backends": f"qnn:{chip}", "policy": "coverage", "planning": "wait"}
    ours = hosts.load(model, {**options, "quantize": "int8", "samples": tmp_path / "samples"})
    assert 0.99 <= cosine_on(ours, hosts.load(model), unseen) < 1
    report = ours.report()
    assert share_on(report, "qnn") >= 0.9 and len(in_int8(report)) >= 12
    # These photos are none of its ten classes, so some scores are close calls, which cpu answers.
    assert report["counters"]["planned_runs"] > len(unseen) / 2
