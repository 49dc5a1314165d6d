"""The hiai backend, on the stand-in in tests/fixtures/hiai_stand_in."""

import json

import numpy as np
import pytest

import hosts
import onnx_models
from stand_ins import library, outcomes, watch_log
from tflite_models import Builder

OH_TANH = 39
CPU, HIAI_F, KIRIN, OTHER_NPU = 1, 2, 4, 8
FLOAT16, CACHE, PERFORMANCE, PRIORITY = 1, 2, 4, 8
LIBRARIES = {"hiai.library": library("hiai"), "hiai.foundation": library("hiai_foundation")}
FLAGS = [f"--{key}={path}" for key, path in LIBRARIES.items()]
ONE_CASE = "tflite/add/plain/float32"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    yield from watch_log(tmp_path, monkeypatch)


@pytest.fixture
def conform(cli):
    def run(cases, *arguments, backend="hiai", status=0, **settings):
        env = {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
        more = [*FLAGS, "--cases", cases, "--json", *arguments]
        done = cli("conform", backend, *more, status=status, env=env)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def load_on_hiai(model, **more):
    options = {key: str(path) for key, path in LIBRARIES.items()}
    return hosts.load(
        model, {**options, "backends": "hiai", "policy": "coverage", "planning": "wait", **more}
    )


def placement(attached):
    return {(node["op"], node["target"].split("/")[0]) for node in attached.report()["nodes"]}


def test_passes_every_case_that_it_takes(conform, log):
    found = conform("*")
    right = [result for result in found["results"] if result["outcome"] == "right"]
    assert len(right) > 300
    assert {result["target"] for result in right} == {"hiai", "hiai/float"}
    assert (found["device"], found["version"]) == ("NPU_stand-in.kirin_v2_0", "HiAI 108.600")
    assert found["features"] == ["saves"]
    assert {line["may_fall_back"] for line in log("event", "compiled")} == {0}


def test_only_the_first_target_asks_for_float16(conform, log):
    errors = {result["target"]: result["error"] for result in conform(ONE_CASE)["results"]}
    assert errors["hiai/float"] == 0 < errors["hiai"]
    asked = [line["float16"] for line in log("event", "ran")]
    assert asked == sorted(asked, reverse=True) and set(asked) == {0, 1}


def test_a_saved_slice_is_loaded_without_its_model(conform, log):
    conform("tflite/net/residual/int8")
    events = [(e["event"], e.get("steps")) for e in log("event") if e["event"] != "ran"]
    at_open = [("compiled", 1)]  # The sum that shows what the device can do, once for each format.
    assert events == at_open + [("compiled", 4), ("loaded", None)] * 2 + at_open


@pytest.mark.parametrize("mute", [0, 1], ids=["query", "empty answer"])
def test_the_driver_and_the_api_each_refuse_with_a_reason(conform, mute):
    cases = "*/tanh/plain/int8,*/nearest/double/int8,*/average-pool/same/int8,*/abs/*"
    found = conform(cases, lacks=OH_TANH, mute=mute)
    reasons = {result["case"].split("/")[1]: result["text"] for result in found["results"]}
    assert "the driver of NPU_stand-in.kirin_v2_0 does not take it" in reasons["tanh"]
    assert "no OH_NN operation for RESIZE_NEAREST_NEIGHBOR" in reasons["nearest"]
    assert reasons["average-pool"].startswith("padding: ")
    assert reasons["abs"] == ""


def test_devices_are_listed_and_chosen(cli, conform):
    listed = json.loads(cli("backends", *FLAGS, "--json").stdout)["backends"]
    [hiai] = [backend for backend in listed if backend["name"] == "hiai"]
    assert hiai["default"] and hiai["device_kind"] == "npu"
    assert [device["kind"] for device in hiai["extension"]["devices"]] == ["cpu", "npu", "npu"]

    both = KIRIN | OTHER_NPU
    assert conform(ONE_CASE, devices=both)["device"] == "NPU_stand-in.kirin_v2_0"
    other = "Other_stand-in_v2_1"
    assert conform(ONE_CASE, backend=f"hiai:{other}", devices=both)["device"] == other
    joined = f"hiai:{other}+NPU_stand-in.kirin_v2_0"
    assert "name one device" in conform("*", backend=joined, devices=both, status=2)
    assert "has no device NPU; its devices are: CPU_" in conform("*", backend="hiai:NPU", status=1)


def test_no_cpu_is_used_unseen(conform):
    assert "has no NPU or GPU" in conform("*", devices=CPU, status=1)
    assert "its devices are: none" in conform("*", devices=0, status=1)
    assert "HIAI_F takes only precompiled" in conform("*", devices=CPU | HIAI_F, status=1)
    assert "HIAI_F takes only precompiled" in conform("*", backend="hiai:HIAI_F", status=1)
    absent = "--hiai.foundation=/no/libhiai_foundation.so"
    assert "keep a Kirin from using the CPU" in conform("*", absent, devices=KIRIN, status=1)
    assert outcomes(conform(ONE_CASE, absent, devices=OTHER_NPU)) == {"right"}


def test_the_mode_and_the_priority_reach_compiled_and_loaded_slices(conform, log):
    conform(ONE_CASE, "--hiai.performance_mode=extreme", "--hiai.priority=high")
    assert log("event", "loaded")
    assert {(e["performance"], e["priority"]) for e in log("event", "ran")} == {(4, 3)}
    assert "use one of none, low, medium, high" in conform("*", "--hiai.priority=top", status=2)
    assert 'no option "colour"' in conform("*", "--hiai.colour=red", status=2)


def test_a_device_is_asked_only_for_what_it_has(conform):
    found = conform(ONE_CASE, without=FLOAT16 | CACHE | PERFORMANCE | PRIORITY)
    assert [(r["target"], r["error"]) for r in found["results"]] == [("hiai", 0)]
    assert found["features"] == []
    found = conform(ONE_CASE, "--hiai.priority=low", without=FLOAT16)
    assert (outcomes(found), found["features"]) == ({"right"}, ["saves"])
    for option, feature in (("priority", PRIORITY), ("performance_mode", PERFORMANCE)):
        message = conform("*", f"--hiai.{option}=low", without=feature, status=2)
        assert f"cannot be given a {option}" in message


def test_a_dead_service_or_a_wrong_library_is_named(conform):
    assert (
        "gave UNAVAILABLE_DEVICE (14)" in conform(ONE_CASE, dies=1, status=1)["results"][0]["text"]
    )
    message = conform("*", f"--hiai.library={library('nnapi')}", status=1)
    assert "has no OH_NNDevice_GetAllDevicesID; it needs the Neural Network Runtime" in message


def other_ops(m, x):
    """What conformance has no case for. `x` is [2, 6, 5, 4]."""
    for op in ("SQUARE", "SIN", "COS", "NEG", "FLOOR", "CEIL", "RELU_N1_TO_1", "LOG_SOFTMAX"):
        yield m.op(op, [x], x.shape)
    yield m.op("GELU", [x], x.shape, approximate=True)
    yield m.op("REDUCE_MIN", [x, [1, -1]], (2, 5))
    yield m.op("EXPAND_DIMS", [x, 1], (2, 1, 6, 5, 4))
    yield m.op("GATHER", [x, 3], (2, 6, 4), axis=-2)
    yield m.op("MIRROR_PAD", [x, [[0, 0], [2, 1], [0, 3], [0, 0]]], (2, 9, 8, 4), mode=1)
    yield from m.op("SPLIT_V", [x, [1, -1], -3], [(2, 1, 5, 4), (2, 5, 5, 4)], num_splits=2)


def strided_slices(m, x):
    for _ in range(12):
        sizes = np.array(x.shape)
        begins = m.random.integers(-sizes, sizes)
        ends = m.random.integers(begins % sizes + 1, sizes + 3)
        steps = m.random.integers(1, 4, 4)
        start, end, shrink = (int(mask) for mask in m.random.integers(0, 16, 3))
        start &= ~shrink
        steps[[d for d in range(4) if shrink >> d & 1]] = 1
        index = [
            begins[d]
            if shrink >> d & 1
            else slice(None if start >> d & 1 else begins[d], None if end >> d & 1 else ends[d], s)
            for d, s in enumerate(steps)
        ]
        bounds = [each.astype("int32") for each in (begins, ends, steps)]
        masks = {"begin_mask": start, "end_mask": end, "shrink_axis_mask": shrink}
        yield m.op("STRIDED_SLICE", [x, *bounds], np.empty(x.shape)[tuple(index)].shape, **masks)


def transposed_convolutions(m, x):
    for valid in [0, 1] * 5:
        sizes, steps = m.random.integers(1, 5, 2), m.random.integers(1, 4, 2)
        least = (np.array(x.shape[1:3]) - 1) * steps + (sizes if valid else 1)
        shape = (2, *map(int, least + m.random.integers(0, steps)), 3)
        weights = m.random.normal(size=(3, *sizes, 4)).astype("float32")
        window = {"stride_h": int(steps[0]), "stride_w": int(steps[1]), "padding": valid}
        yield m.op("TRANSPOSE_CONV", [list(shape), weights, x], shape, **window)


@pytest.mark.parametrize("outputs", [other_ops, strided_slices, transposed_convolutions])
def test_awkward_nodes_give_the_hosts_answers(outputs, monkeypatch):
    monkeypatch.setenv("STAND_IN_WITHOUT", str(FLOAT16))
    m = Builder(seed=1)
    model = m.finish(*outputs(m, m.input((2, 6, 5, 4))))
    alone, attached = hosts.load(model, plain_kernels=True), load_on_hiai(model, rewrites="off")
    inputs = alone.random_inputs()
    assert hosts.worst_error(attached.run(inputs), alone.run(inputs)) < 1e-5
    assert {target for _, target in placement(attached)} == {"hiai"}
    assert attached.report()["counters"]["planned_runs"] == 1


def test_a_model_is_split_around_what_the_driver_lacks(monkeypatch):
    monkeypatch.setenv("STAND_IN_LACKS", str(OH_TANH))
    m = Builder("float16")
    y = m.conv(m.input((1, 8, 8, 4)), 4)
    model = m.finish(m.conv(m.op("TANH", [y], y.shape), 4))
    alone, attached = hosts.load(model), load_on_hiai(model, rewrites="off")
    inputs = alone.random_inputs()
    assert 0 < hosts.worst_error(attached.run(inputs), alone.run(inputs)) < 0.01
    placed = {pair for pair in placement(attached) if pair[0] != "DEQUANTIZE"}
    assert placed == {("CONV_2D", "hiai"), ("TANH", "cpu")}


@pytest.mark.parametrize("make", [onnx_models.convnet, onnx_models.quantized_convnet])
def test_an_onnx_model_arrives_in_translation(make, log):
    alone, attached = hosts.load(make()), load_on_hiai(make())
    inputs = alone.random_inputs()
    assert hosts.worst_error(attached.run(inputs), alone.run(inputs)) < 0.03
    assert {target for op, target in placement(attached) if "Conv" in op} == {"hiai"}
    assert log("event", "ran") and attached.report()["counters"]["fallbacks"] == 0


@pytest.mark.slow
def test_the_doctor_finds_it_sound(cli, tmp_path):
    printed = cli("doctor", "--backends", "hiai", *FLAGS, cwd=tmp_path).stdout
    assert printed.split("\nhiai\n")[1].count("passed") == 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["mlperf_resnet8_int8", "mobilenet_v1_025_128_uint8", "mobilenet_v1_025_224_fp32"]
)
def test_a_real_model_runs_whole(name, shared):
    model = (shared / "models" / "tflite" / f"{name}.tflite").read_bytes()
    alone, attached = hosts.load(model), load_on_hiai(model)
    inputs = alone.random_inputs()
    assert hosts.worst_error(attached.run(inputs), alone.run(inputs)) < 0.1
    assert {target for _, target in placement(attached)} == {"hiai"}
    assert attached.report()["counters"]["planned_runs"] == 1
