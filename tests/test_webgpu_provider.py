"""webgpu-provider: ONNX Runtime's WebGPU plug-in, on Mesa's software Vulkan driver."""

import json

import numpy as np
import pytest

from onnx_models import Builder
from trials import Trial

pytestmark = pytest.mark.vendors
ON_GPU = {"backends": "webgpu-provider", "policy": "coverage"}


@pytest.fixture(autouse=True)
def _installed(vendor_set, lavapipe):
    vendor_set("webgpu")


def listed(cli, *flags):
    backends = json.loads(cli("backends", "--json", *flags, status=None).stdout)["backends"]
    return next(each for each in backends if each["kind"] == "webgpu-provider")


def test_a_software_driver_is_an_emulator(cli):
    row = listed(cli)
    assert (row["source"], row["default"], row["device_kind"]) == ("emulated", False, "gpu")
    assert "llvmpipe" in row["device"]


def test_without_a_driver_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nowhere.json")
    assert "install a Vulkan driver" in listed(cli)["problem"]


def test_an_option_reaches_it_in_its_own_spelling(cli):
    flags = "--backends", "webgpu-provider", "--webgpu-provider.preferredlayout"
    assert listed(cli, *flags, "NCHW")["usable"]
    assert "sideways" in listed(cli, *flags, "sideways")["problem"]


@pytest.mark.parametrize("name", ["mnist_cnn_fp32", "mobilenet_v2_035_128_fp32"])
def test_a_real_model_runs_whole(shared, name):
    trial = Trial(shared / f"models/onnx/{name}.onnx", **ON_GPU).call(3)
    assert set(trial.targets) == {"webgpu-provider"}
    assert trial.counters["planned_runs"] > 0


def test_one_plan_serves_every_size():
    b = Builder()
    trial = Trial(b.finish(b.op("Relu", b.conv(b.input([1, 3, "h", "w"]), 3, 4))), **ON_GPU)
    for side in range(8, 40):
        trial.call(inputs=trial.inputs(shapes=[(1, 3, side, 50 - side)])).settle()
    assert set(trial.targets) == {"webgpu-provider"}
    assert trial.counters["planned_runs"] > 24


def test_its_backward_slice_costs_no_answer():
    b = Builder()
    x = b.conv(b.input([1, 3, 8, 8]), 3, 4)
    x = b.op("Slice", x, *(np.array([each]) for each in (5, 0, 3, -1)))
    trial = Trial(b.finish(b.conv(x, 4, 4)), **ON_GPU).call(12)
    assert trial.targets == ["webgpu-provider", "cpu", "webgpu-provider"]
    assert trial.reasons[1]["code"] == "inaccurate"
    assert trial.counters["planned_runs"] > 0
