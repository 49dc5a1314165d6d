"""Mesa's Teflon delegate, with its driver for Rockchip's NPU, under qemu-user. It really claims,
compiles and submits. The kernel's side is a stand-in that computes nothing, so every answer from
the device is wrong, and must be caught."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

import hosts
from tflite_models import Builder

pytestmark = pytest.mark.vendors
BUILD = hosts.CHECKOUT / "build-aarch64"


@pytest.fixture
def run_on_arm(vendor_set, tmp_path):
    """Runs a model once, checks its answer, and returns the report and how many jobs Mesa sent."""
    root = vendor_set("teflon")
    vendor_set("aarch64")
    shutil.copytree(BUILD / "root/proc", root / "proc", dirs_exist_ok=True)
    libraries = [BUILD / "fixtures/rocket_drm", root / "lib/aarch64-linux-gnu"]
    libraries += [BUILD / "sysroot" / each / "aarch64-linux-gnu" for each in ("usr/lib", "lib")]
    jobs = tmp_path / "jobs"
    environment = {
        **os.environ,
        "QEMU_CPU": "cortex-a76",
        "QEMU_LD_PREFIX": str(root),
        "QEMU_SET_ENV": "LD_LIBRARY_PATH=" + ":".join(map(str, libraries)),
        "ROCKET_JOBS": str(jobs),
    }

    def run(model, tolerance):
        (tmp_path / "model.tflite").write_bytes(model)
        alone = hosts.load(model)
        inputs = alone.random_inputs()
        np.save(tmp_path / "input.npy", inputs[0])
        jobs.write_text("")
        # The preset must find the library where Debian puts it.
        flags = "--backends teflon --policy coverage --rewrites off --threads 1"
        files = "model.tflite --input input.npy --output . --report report.json"
        command = ["qemu-aarch64", BUILD / "bin/deputy", "run", *f"{files} {flags}".split()]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        answer = np.load(tmp_path / "output_0.npy")
        assert hosts.relative_error(answer, alone.run(inputs)[0]) <= tolerance
        report = json.loads((tmp_path / "report.json").read_text())
        assert {node["target"] for node in report["nodes"]} == {"cpu"}
        return report, len(jobs.read_text())

    return run


def codes(report):
    return [node["reason"]["code"] for node in report["nodes"]]


def test_it_claims_compiles_and_submits_a_convolution(run_on_arm):
    m = Builder("uint8")
    x = m.conv(m.input((1, 8, 8, 16)), 16)
    report, jobs = run_on_arm(m.finish(m.op("RESHAPE", [x, [1, 1024]], (1, 1024))), 0.03)
    assert codes(report) == ["inaccurate", "unsupported"]
    assert jobs > 0


def test_it_claims_none_of_a_keyword_spotter(run_on_arm, shared):
    report, jobs = run_on_arm((shared / "models/tflite/mlperf_kws_int8.tflite").read_bytes(), 0.03)
    assert (set(codes(report)), jobs) == ({"unsupported"}, 0)


def test_its_compiler_crashes_on_the_additions_of_a_resnet(run_on_arm, shared):
    model = (shared / "models/tflite/mlperf_resnet8_int8.tflite").read_bytes()
    report, _ = run_on_arm(model, 0.03)
    reasons = [node["reason"] for node in report["nodes"] if node["op"] == "ADD"]
    assert [reason["code"] for reason in reasons] == ["compile_failed"] * 3
    assert all("died of signal" in reason["text"] for reason in reasons)


def test_it_claims_a_float_convolution_that_it_cannot_compute(run_on_arm):
    m = Builder()
    report, _ = run_on_arm(m.finish(m.conv(m.input((1, 8, 8, 16)), 16)), 1e-4)
    assert codes(report) == ["run_failed"]
    assert "unwritten" in report["nodes"][0]["reason"]["text"]
