"""The five cases of examples/placement, as its README runs them."""

import json
import subprocess
import sys

import pytest

from hosts import CHECKOUT

EXAMPLES = CHECKOUT / "examples/placement"


@pytest.fixture
def plan(cli):
    def run(model, config, *flags):
        done = cli("plan", model, "--config", EXAMPLES / config, "--json", *flags)
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, EXAMPLES / "small_models.py", folder], check=True)
    return folder


def on_cpu(report):
    return [node for node in report["nodes"] if node["target"] == "cpu"]


def latencies(report):
    return {c["name"]: c["latency_ms"] for c in report["regions"][0]["candidates"] if not c["note"]}


def test_lossy_layers_and_a_poor_head_go_to_the_cpu(plan, shared):
    arguments = [shared / "models/tflite/mobilenet_v2_224_int8.tflite", "lossy-layers.json"]
    arguments += ["--samples", shared / "inputs/photos_224"]
    hybrid = plan(*arguments)
    all_npu = plan(*arguments, "--pin", "op:*=npu", "--max-error", "10")
    assert not on_cpu(all_npu)
    blamed = [n["index"] for n in on_cpu(hybrid) if n["reason"]["code"] == "inaccurate"]
    assert blamed == [20, 35, 50]
    head = [n for n in hybrid["nodes"] if n["op"] in ("CONV_2D", "FULLY_CONNECTED")][-1]
    assert head["target"] == "cpu"
    assert len(on_cpu(hybrid)) < 12
    for figure in ("latency_ms", "power_mw"):
        assert hybrid["summary"][figure] < all_npu["summary"][figure]
    errors = [r["regions"][0]["accuracy"]["outputs"][0]["error"] for r in (hybrid, all_npu)]
    assert errors[0] < 0.03 < errors[1]


def test_a_slow_launch_keeps_a_small_model_on_the_cpu(plan, small):
    report = plan(small / "three_convolutions.onnx", "slow-launch.json")
    assert len(on_cpu(report)) == 3
    assert latencies(report)["cpu"] < 2 < latencies(report)["all on npu/fp16"]


def test_a_hungry_decoder_moves_within_the_memory_cap(plan, shared):
    report = plan(shared / "models/tflite/portrait_unet_256_int8.tflite", "hungry-decoder.json")
    placed = {}
    for node in report["nodes"]:
        placed.setdefault(node["op"], set()).add(node["target"])
    assert placed["TRANSPOSE_CONV"] == {"cpu"}
    assert "npu" in placed["CONV_2D"]
    assert report["summary"]["memory_mb"] <= 32
    assert report["summary"]["latency_ms"] < latencies(report)["cpu"]


def test_two_npus_beat_either_alone(plan, shared):
    report = plan(shared / "models/tflite/deeplabv3_mnv2_257_fp32.tflite", "two-npus.json")
    assert {"a", "b"} <= {node["target"] for node in report["nodes"]}
    assert all(n["target"] != "a" for n in report["nodes"] if n["op"] == "RESIZE_BILINEAR")
    alone = [ms for name, ms in latencies(report).items() if name != "mixed"]
    assert len(alone) == 3
    assert report["summary"]["latency_ms"] < 0.9 * min(alone)


@pytest.mark.parametrize("launch_us", [1, 20, 150, 2000])
def test_a_chopped_model_is_no_slower_than_pinned_to_either_side(plan, small, launch_us):
    report = plan(small / "chopped.onnx", "chopped.json", "--npu.launch_us", launch_us)
    # A pin leaves the planner no say, so these are the simulator's own times for the two extremes.
    for target in ("cpu", "npu"):
        flags = ["--npu.launch_us", launch_us, "--pin", f"op:*={target}"]
        pinned = plan(small / "chopped.onnx", "chopped.json", *flags)
        assert (on_cpu(pinned) == pinned["nodes"]) == (target == "cpu")
        assert report["summary"]["latency_ms"] <= pinned["summary"]["latency_ms"]
    assert (len(on_cpu(report)) == 24) == (launch_us > 1)
