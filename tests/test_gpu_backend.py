"""gpu: LiteRT's WebGPU accelerator, on Mesa's software Vulkan driver."""

import json

import pytest

import hosts
from tflite_models import Builder

ON_GPU = {"backends": "gpu", "policy": "coverage", "planning": "wait"}
POOL = {"stride_w": 1, "stride_h": 1, "filter_width": 2, "filter_height": 2}


def listed(cli):
    backends = json.loads(cli("backends", "--json").stdout)["backends"]
    return next(each for each in backends if each["kind"] == "gpu")


def check(model, tolerance, calls=3, **options):
    alone, ours = hosts.load(model), hosts.load(model, {**ON_GPU, **options})
    for seed in range(calls):
        inputs = alone.random_inputs(seed)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) <= tolerance
    return ours.report()


def targets(report):
    return [node["target"] for node in report["nodes"] if node["inputs"]]


def test_without_a_driver_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nowhere.json")
    monkeypatch.setenv("VK_ICD_FILENAMES", "/nowhere.json")
    assert "install a Vulkan driver" in listed(cli)["problem"]


@pytest.mark.vendors
def test_a_software_driver_is_an_emulator(lavapipe, cli):
    gpu = listed(cli)
    assert (gpu["source"], gpu["default"]) == ("emulated", False)
    assert [target["name"] for target in gpu["targets"]] == ["gpu/fp32", "gpu/fp16"]


@pytest.mark.vendors
@pytest.mark.parametrize(("target", "tolerance"), [("gpu/fp32", 1e-5), ("gpu/fp16", 1e-2)])
def test_each_mode_runs_what_it_takes(lavapipe, target, tolerance):
    m = Builder()
    x = m.conv(m.input((1, 8, 8, 4)), 4, size=1)
    model = m.finish(m.op("L2_POOL_2D", [x], x.shape, **POOL))
    report = check(model, tolerance, pin=f"op:CONV_2D={target}")
    assert targets(report) == [target, "cpu"]
    assert report["counters"]["planned_runs"] > 0


@pytest.mark.vendors
def test_blazeface_runs_on_it_within_budget(lavapipe, shared):
    model = shared / "models" / "tflite" / "blazeface_short_128_fp16.tflite"
    report = check(model, 1e-4)
    assert set(targets(report)) == {"gpu/fp32"}
    assert report["counters"]["planned_runs"] > 0


@pytest.mark.vendors
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("dtln_stage2_dynrange", "gpu/fp32"),
        ("dtln_stage2_dynrange", "gpu/fp16"),
        ("selfie_segmentation_256_fp16", "gpu/fp16"),
    ],
)
def test_its_real_faults_cost_no_answer(lavapipe, shared, name, target):
    """The accelerator gets these wrong, and in fp16 it has also been seen to crash on them."""
    model = shared / "models" / "tflite" / f"{name}.tflite"
    report = check(model, 0.01, pin=f"op:*={target}", max_error=0.01, tune_seconds=120)
    faults = {"inaccurate", "over_budget", "wrong_answer", "crash"}
    assert faults & {event["kind"] for event in report["events"]}
