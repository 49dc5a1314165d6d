"""A device that only one process can open, with the Edge TPU's habits on PCIe and on USB."""

import fcntl
import json
import time

import numpy as np
import pytest

import c_api
import hosts
from test_field import Machine
from test_tflite_custom_ops import around, check
from tflite_models import Builder
from trials import Trial

HABITS = pytest.mark.parametrize("habit", ["pcie", "usb"])


def model(op="ADD", addend=1.0):
    m = Builder()
    x = m.op("MUL", [m.input((4, 64)), np.full(64, addend, "float32")], (4, 64))
    return m.finish(m.op(op, [x, x] if op == "ADD" else [x], x.shape))


@pytest.fixture
def device(build_folder, tmp_path):
    """device(habit) gives the options for it. Each test's is another device to Deputy."""

    def options(habit, **more):
        library = build_folder / "lib" / "libtflite_vendor.so"
        usual = {"backends": f"npu=delegate:{library}", "policy": "coverage", "planning": "wait"}
        own = {habit: tmp_path / "device", **more}
        return {**usual, **{f"npu.{key}": str(value) for key, value in own.items()}}

    return options


def serves(trial, calls=12):
    before = trial.counters["planned_runs"]
    assert trial.call(calls).counters["planned_runs"] == before + calls, trial.report["events"]
    return trial


def returns(trial):
    before = trial.counters["planned_runs"]
    return trial.call_until(lambda t: t.counters["planned_runs"] > before and not t.on_cpu())


@HABITS
def test_models_precompiled_ops_and_new_plans_all_keep_the_device(device, habit):
    options = device(habit, exclusive="true")
    first = serves(Trial(model(), **options))
    second = serves(Trial(model(addend=2), **options))
    stored = serves(Trial(model(), **options))
    blobs = [hosts.load(around("vendor-blob"), options) for _ in range(2)]
    first.session.reconfigure(max_error=0.002)
    for trial in (first.call().settle(), second, stored):
        for blob in blobs:
            check(blob, lambda x: x + 3)
        assert serves(trial).counters["worker_restarts"] == 0 and not trial.on_cpu()
    events = [event["text"] for blob in blobs for event in blob.report()["events"]]
    assert not any("failed" in text for text in events)


@HABITS
def test_it_returns_after_a_hot_moment(device, habit, tmp_path):
    machine = Machine(tmp_path / "sys")
    machine.zone(0, 40)
    trial = machine.trial(model(), max_temperature_c=70, **device(habit, exclusive="true"))
    machine.zone(0, 90)
    trial.call_until(lambda t: set(t.targets) == {"cpu"})
    machine.zone(0, 40)
    assert serves(returns(trial).settle()).events("cooled")
    assert trial.counters["worker_restarts"] == 0


@HABITS
def test_an_updated_model_takes_it_over(device, habit, tmp_path):
    for addend in (1, 2):
        (tmp_path / f"{addend}.tflite").write_bytes(model(addend=addend))
    x = np.arange(256, dtype="float32").reshape(4, 64)
    with c_api.Model(tmp_path / "1.tflite", **device(habit, exclusive="true")) as loaded:
        np.testing.assert_array_equal(loaded.run([x])[0], 2 * x)
        loaded.update(tmp_path / "2.tflite", [x])
        before = loaded.report()["counters"]["planned_runs"]
        np.testing.assert_array_equal(loaded.run([x])[0], 4 * x)
        counters = loaded.report()["counters"]
    assert (counters["planned_runs"], counters["worker_restarts"]) == (before + 1, 0)


def test_a_preset_says_so(device, tmp_path, monkeypatch):
    manifest = json.loads((hosts.CHECKOUT / "data/presets/edgetpu.json").read_text())
    del manifest["compiler"]
    options = device("usb")
    manifest.update(arguments=[options["backends"].split(":")[1]], keys=["usb"], aliases="stick")
    (tmp_path / "board.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("DEPUTY_BACKEND_PATH", str(tmp_path))
    first = serves(Trial(model(), **{**options, "backends": "npu=board"}))
    serves(Trial(model(addend=2), **{**options, "backends": "npu=stick"}))
    assert serves(first).counters["fallbacks"] == 0


def test_a_second_open_that_fails_makes_it_suspect(device, capfd):
    first = serves(Trial(model(), **device("pcie")))
    serves(Trial(model(addend=2), **device("pcie")))
    assert serves(first).counters["fallbacks"] == 0
    assert "a second worker cannot open the device" in capfd.readouterr().err


def test_a_crash_after_a_second_open_makes_it_suspect(device, capfd):
    first = serves(Trial(model(), **device("usb")))
    second = serves(Trial(model(addend=2), **device("usb")))
    returns(first)
    assert "crashed once another had opened the device" in capfd.readouterr().err
    returns(second)
    serves(Trial(model(addend=3), **device("usb")))
    serves(first)
    serves(second)


def test_the_user_can_forbid_the_suspicion_and_is_told_of_a_bad_value(device):
    first = serves(Trial(model(), **device("pcie", exclusive="false")))
    second = Trial(model(addend=2), **device("pcie", exclusive="false")).call()
    assert "made no delegate" in second.report["backends"][1]["problem"]
    third = Trial(model(), **device("pcie", exclusive="perhaps")).call()
    assert "npu.exclusive" in third.report["backends"][1]["problem"]
    serves(first)


@pytest.mark.slow
def test_the_doctor_finds_it_sound_and_skips_networks_that_it_refuses(device, cli, tmp_path):
    options = device("pcie", exclusive="true")
    flags = [
        f"--{key}={value}" for key, value in options.items() if key.startswith(("npu", "back"))
    ]
    cli("doctor", "--threads", 1, *flags, cwd=tmp_path)
    checks = json.loads((tmp_path / "deputy-doctor.json").read_text())["checks"]
    outcomes = {each["check"]: each["outcome"] for each in checks if each["backend"] == "npu"}
    assert outcomes["TFLite float32 model"] == outcomes["crash"] == "passed"
    assert outcomes["second model"] == "passed"
    assert outcomes["TFLite int8 model"] == "skipped"


def test_crashes_in_tuning_are_not_held_against_what_serves(device):
    options = device("pcie", exclusive="true", fault="crash", op="TANH")
    first = serves(Trial(model(), **options))
    blob = hosts.load(around("vendor-blob"), options)
    for addend in range(2, 6):  # As many faults of its own would drop the backend.
        assert Trial(model("TANH", addend), **options).call().targets == ["npu", "cpu"]
        check(blob, lambda x: x + 3)
        returns(first)
    assert not first.events("dropped", "slice_dropped", "replanned")


def test_no_call_waits_for_a_tuning_that_hangs(device, tmp_path):
    trigger = tmp_path / "trigger"
    options = device("pcie", exclusive="true", fault="hang", op="TANH", once=trigger)
    options["run_timeout_ms"] = 3_600_000
    first = serves(Trial(model(), **options))
    trigger.touch()
    second = Trial(model("TANH"), **{**options, "planning": "background"}).call()
    while trigger.exists():
        time.sleep(0.01)
    assert first.call().events("busy")
    del second
    returns(first)


def test_a_device_that_another_program_has_for_a_while_is_tried_again(device, tmp_path):
    trial = serves(Trial(model(), **device("pcie", exclusive="true")))
    trial.session.reconfigure(pin="op:*=cpu")
    trial.call_until(lambda t: t.on_cpu())
    with open(tmp_path / "device") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        trial.session.reconfigure(pin="")
        trial.call_until(lambda t: t.events("unusable"))
    returns(trial)
