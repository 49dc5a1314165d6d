"""The neuron and nnapi backends, on the stand-in in tests/fixtures/neural_stand_in."""

import json
import os
import subprocess
from pathlib import Path

import ai_edge_litert
import pytest

import hosts
from stand_ins import library, outcomes, watch_log
from tflite_models import RELU6, Builder

CONV_2D, RESHAPE, TANH = 3, 22, 28
SHARING = ["--neuron.shared_memory", "true"]
BOTH = pytest.mark.parametrize("kind", ["neuron", "nnapi"])


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    yield from watch_log(tmp_path, monkeypatch)


@pytest.fixture
def conform(cli):
    def run(backend, cases, *arguments, status=0, **env):
        kind = backend.split(":")[0]
        named = [f"--{kind}.library", library(kind), "--cases", cases, "--json"]
        done = cli("conform", backend, *named, *arguments, status=status, env=env)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


@BOTH
def test_passes_every_case_that_it_takes(conform, kind):
    found = conform(kind, "*")
    right = [result for result in found["results"] if result["outcome"] == "right"]
    assert len(right) > 320
    assert {result["target"] for result in right} == {kind, f"{kind}/float"}
    assert (found["device"], found["features"]) == ("stand-in-npu", ["saves"])


@BOTH
def test_a_saved_slice_is_not_compiled_again(conform, log, kind):
    conform(kind, "tflite/net/residual/int8")
    events = [line["event"] for line in log("event") if line["event"] in ("compiled", "loaded")]
    assert events == ["compiled", "loaded"] * 2


@BOTH
def test_the_driver_and_the_api_each_refuse_with_a_reason(conform, kind):
    cases = "tflite/tanh/plain/int8,tflite/relu/rescaled/*,tflite/gelu/*,tflite/abs/*"
    found = conform(kind, cases, STAND_IN_LACKS=str(TANH))
    reasons = {result["case"].split("/")[1]: result["text"] for result in found["results"]}
    assert "the driver of stand-in-npu does not take it" in reasons["tanh"]
    assert reasons["relu"].startswith("quantization: the API needs scale")
    assert "operation for GELU" in reasons["gelu"]
    assert reasons["abs"] == ""


@BOTH
def test_devices_are_listed_and_chosen_by_name(cli, conform, kind):
    arguments = ["--backends", kind, f"--{kind}.library", library(kind), "--json"]
    listed = json.loads(cli("backends", *arguments).stdout)["backends"][0]
    assert [device["kind"] for device in listed["extension"]["devices"]] == ["cpu", "gpu", "npu"]

    found = conform(f"{kind}:stand-in-npu+stand-in-gpu", "*/tanh/*", STAND_IN_LACKS=str(TANH))
    assert (found["device"], outcomes(found)) == ("stand-in-npu+stand-in-gpu", {"right"})
    message = conform(f"{kind}:stand-in", "*", status=1)
    assert (
        "no device stand-in; its devices are: stand-in-cpu, stand-in-gpu, stand-in-npu" in message
    )


@BOTH
def test_preference_and_priority_reach_the_compilation(conform, log, kind):
    conform(kind, "*/abs/*", f"--{kind}.preference", "low_power", f"--{kind}.priority", "high")
    assert {(e["preference"], e["priority"]) for e in log("event", "compiled")} == {(0, 110)}
    message = conform(kind, "*", f"--{kind}.preference", "fast", status=2)
    assert "use one of low_power, fast_single_answer, sustained_speed" in message
    assert ("turbo_boost" in message) == (kind == "neuron")


@pytest.mark.parametrize(
    ("kind", "arguments", "env", "copies"),
    [
        ("neuron", [], {}, 3),  # Its rules allow only ION memory.
        ("neuron", SHARING, {}, 0),
        ("nnapi", [], {}, 0),
        ("nnapi", ["--isolation", "none"], {}, 0),
        ("nnapi", ["--nnapi.shared_memory", "false"], {}, 3),
        ("neuron", SHARING, {"STAND_IN_ION_ONLY": "1"}, 3),
        ("neuron", SHARING, {"STAND_IN_PADS": "1"}, 3),
    ],
)
def test_buffers_are_shared_where_the_library_can(conform, log, kind, arguments, env, copies):
    assert outcomes(conform(kind, "tflite/add/plain/int8", *arguments, **env)) == {"right"}
    assert {line["copies"] for line in log("event", "ran")} == {copies}
    assert len(log("event", "imported")) == (0 if copies else 4)  # Once for each slice.


@BOTH
@pytest.mark.parametrize("stage", ["2", "3"], ids=["binding", "computing"])
def test_memory_that_is_refused_late_gives_way_to_pointers(conform, log, kind, stage):
    sharing = [f"--{kind}.shared_memory", "true"]
    found = conform(kind, "tflite/add/plain/int8", *sharing, STAND_IN_ION_ONLY=stage)
    assert outcomes(found) == {"right"}
    assert log("event", "imported") and {line["copies"] for line in log("event", "ran")} == {3}


@BOTH
def test_a_passing_error_is_retried_a_few_times(conform, kind):
    assert outcomes(conform(kind, "tflite/add/plain/int8", STAND_IN_BUSY="2")) == {"right"}
    found = conform(kind, "tflite/add/plain/int8", status=1, STAND_IN_BUSY="1000")
    assert "gave RESOURCE_EXHAUSTED_TRANSIENT" in found["results"][0]["text"]


def test_neuron_uses_the_mdla_alone(conform):
    found = conform("neuron", "tflite/add/plain/int8", STAND_IN_MDLA="1")
    assert (found["device"], outcomes(found)) == ("stand-in-mdla", {"right"})


@BOTH
def test_a_loaded_slice_keeps_its_preference_and_priority(conform, log, kind):
    hints = [f"--{kind}.preference", "low_power", f"--{kind}.priority", "high"]
    conform(kind, "tflite/add/plain/int8", *hints)
    assert len(log("event", "loaded")) == len(log("event", "compiled")) > 0
    assert {(e["preference"], e["priority"]) for e in log("event", "ran")} == {(0, 110)}


@BOTH
def test_a_dead_service_is_named(conform, kind):
    found = conform(kind, "*/abs/*", status=1, STAND_IN_DIES="1")
    assert "gave DEAD_OBJECT" in found["results"][0]["text"]


def test_a_missing_or_mismatched_library_comes_with_a_fix(cli, conform):
    message = cli("conform", "neuron", "--neuron.library", "/no/adapter.so", status=1).stderr
    assert "/no/adapter.so" in message and "install MediaTek's NeuroPilot runtime" in message
    assert "Neuron 4.1.2, which is too old" in conform(
        "neuron", "*", status=1, STAND_IN_VERSION="4"
    )
    message = cli("conform", "nnapi", "--nnapi.library", library("neuron"), status=1).stderr
    assert "has no ANeuralNetworks_getDeviceCount; it needs the NNAPI of Android 10" in message


def load_on(kind, model, **more):
    options = {"backends": kind, f"{kind}.library": str(library(kind)), "policy": "coverage"}
    return hosts.load(model, {**options, "planning": "wait", **more})


@BOTH
def test_a_model_is_split_around_what_it_refuses(kind):
    m = Builder("float16")
    x = m.input((1, 8, 8, 4))
    y = m.conv(x, 4)
    model = m.finish(m.conv(m.op("GELU", [y], y.shape), 4))
    alone, attached = hosts.load(model), load_on(kind, model, rewrites="off")
    inputs = alone.random_inputs()
    assert 0 < hosts.worst_error(attached.run(inputs), alone.run(inputs)) < 0.01
    targets = {(node["op"], node["target"].split("/")[0]) for node in attached.report()["nodes"]}
    assert {pair for pair in targets if pair[0] != "DEQUANTIZE"} == {
        ("CONV_2D", kind),
        ("GELU", "cpu"),
    }


@pytest.mark.slow
def test_mobilenet_runs_on_neuron_within_budget(cli, shared, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for photo in sorted((shared / "inputs").rglob("*.jpg"))[:8]:
        (photos / photo.name).symlink_to(photo)
    model = shared / "models" / "tflite" / "mobilenet_v2_224_int8.tflite"
    on_neuron = [
        "--backends",
        "neuron",
        "--neuron.library",
        library("neuron"),
        "--policy",
        "coverage",
    ]
    report = tmp_path / "report.json"
    done = cli("check", model, "--samples", photos, *on_neuron, "--report", report, "--json")
    found = json.loads(done.stdout)
    targets = {node["target"].split("/")[0] for node in json.loads(report.read_text())["nodes"]}
    assert targets == {"neuron"}
    assert found["counters"]["fallbacks"] == 0
    assert 0 < found["outputs"][0]["error"] < 0.1


# ---- Against LiteRT's own MediaTek plug-in ----


def calls_of_litert(model, folder, log):
    package = Path(ai_edge_litert.__file__).parent
    (folder / "m.tflite").write_bytes(model)
    for place in (".", "external/neuro_pilot/v8_latest/host/lib"):
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / place / "libneuron_adapter.so").symlink_to(library("neuron"))
    done = subprocess.run(
        [
            package / "tools" / "apply_plugin_main",
            *("--cmd=apply", "--model=m.tflite", "--o=out.tflite"),
            *("--soc_manufacturer=MediaTek", "--soc_model=mt6989"),
            f"--libs={package / 'vendors' / 'mediatek' / 'compiler'}",
        ],
        cwd=folder,
        env={**os.environ, "STAND_IN_LENIENT": "1", "LD_LIBRARY_PATH": f"{package}:{folder}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return log("model")[-1]["model"]


def in_nnapi_terms(operations):
    """The plug-in uses two of MediaTek's own spellings where Deputy keeps to NNAPI's."""
    for operand in [each for op in operations for each in op["inputs"] + op["outputs"]]:
        if operand["type"] == 13:  # Symmetric int8, for a zero point of 0.
            operand["type"] = 14
        if operand["type"] > 9000:  # A bias with a scale for each channel.
            operand["type"] = 4
    return operations


@pytest.mark.parametrize("precision", ["float32", "int8", "uint8"])
def test_makes_the_calls_that_litert_makes(log, tmp_path, precision):
    m = Builder(precision)
    x = m.input((1, 12, 10, 4))
    y = m.depthwise(m.conv(x, 4, fused_activation_function=RELU6))
    y = m.op("ADD", [y, x], x.shape)
    y = m.op("PAD", [y, m.constant([[0, 0], [1, 1], [0, 2], [0, 0]])], (1, 14, 12, 4))
    pool = {"stride_w": 3, "stride_h": 2, "filter_width": 4, "filter_height": 3}
    y = m.op("MAX_POOL_2D", [y], (1, 7, 4, 4), **pool)
    y = m.op("AVERAGE_POOL_2D", [y], (1, 4, 2, 4), **pool)
    y = m.op("CONCATENATION", [y, y], (1, 4, 2, 8), axis=3)
    y = m.op("TRANSPOSE", [y, m.constant([0, 3, 1, 2])], (1, 8, 4, 2))
    model = m.finish(m.op("RESHAPE", [y, m.constant([1, 64])], (1, 64)))

    attached = load_on("neuron", model)
    attached.run(attached.random_inputs())
    ours = max((line["model"] for line in log("model")), key=len)
    assert (len(ours), ours[0]["type"]) == (9, CONV_2D)
    assert ours == in_nnapi_terms(calls_of_litert(model, tmp_path, log))


def test_makes_the_calls_that_litert_makes_for_a_real_model(log, shared, tmp_path):
    model = (shared / "models" / "tflite" / "mlperf_kws_int8.tflite").read_bytes()
    attached = load_on("neuron", model)
    attached.run(attached.random_inputs())
    ours = max((line["model"] for line in log("model")), key=len)
    theirs = in_nnapi_terms(calls_of_litert(model, tmp_path, log))
    assert (len(ours), ours[10]["type"]) == (13, RESHAPE)
    theirs[10]["inputs"][1]["digest"] = ours[10]["inputs"][1]["digest"]  # Deputy fills in its -1.
    assert ours == theirs
