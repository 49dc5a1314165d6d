"""What Deputy costs an application: one tuner, tuning that is paid for, and stepping aside."""

import gc
import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

import hosts
import onnx_models
import small_models
from trials import Trial, chain

BOTH = pytest.mark.parametrize("model", [chain(), onnx_models.convnet()], ids=["tflite", "onnx"])
USELESS = {"sim.launch_us": 100000}  # On the simulated chip, cpu then wins.


@pytest.fixture(autouse=True)
def _as_by_default(monkeypatch):
    monkeypatch.delenv("DEPUTY_STEP_ASIDE")


def start(model, **options):
    return Trial(model, **{**USELESS, **options}).call(10).settle()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_stepped_aside(trial):
    codes = {reason["code"] for reason in trial.reasons}
    assert (codes == {"stepped_aside"}) == (set(trial.targets) == {"host"})
    return codes == {"stepped_aside"}


def children():
    return [
        pid for f in Path("/proc/self/task").glob("*/children") for pid in f.read_text().split()
    ]


@BOTH
def test_once_cpu_has_won_later_starts_claim_nothing(model):
    assert set(start(model).targets) == {"cpu"}
    gc.collect()
    before = children()
    second = start(model)
    assert has_stepped_aside(second) and second.session.tuned and second.report["tuned"]
    assert "cpu was fastest" in second.reasons[0]["text"] and second.events("stepped_aside")
    assert "stepped aside" in str(second.session.report())
    assert second.counters["runs"] == 0 and set(children()) <= set(before)


@BOTH
def test_a_model_that_gains_is_claimed_at_every_start(model):
    for _ in range(2):
        assert "sim" in Trial(model).call(10).settle().targets


@pytest.mark.parametrize(
    "more",
    [
        {"step_aside": False},
        {"policy": "coverage"},
        {"policy": "cpu"},
        {"pin": "op:TANH=sim"},
        {"max_latency_ms": 100},
        {"retune": True},
        {"strict": True},
        {"threads": 2},
        {"cpu.kernels": "builtin"},
        {"sim.launch_us": 100001},
        {"cache_dir": "off"},
    ],
    ids=lambda more: "=".join(map(str, *more.items())),
)
def test_an_option_that_asks_for_more_keeps_the_claim(more):
    start(chain())
    assert not has_stepped_aside(start(chain(), **more))
    assert has_stepped_aside(start(chain()))


def test_a_changed_driver_is_tried_again(tmp_path, monkeypatch, build_folder):
    plug_in = shutil.copy(build_folder / "lib/deputy/backends/sim.so", tmp_path)
    (tmp_path / "devices").mkdir()
    profile = shutil.copy(hosts.CHECKOUT / "data/devices/ideal.json", tmp_path / "devices")
    monkeypatch.setenv("DEPUTY_BACKEND_PATH", str(tmp_path))
    start(chain(), backends=f"sim:{profile}")
    for changed in plug_in, profile:
        assert has_stepped_aside(start(chain(), backends=f"sim:{profile}"))
        os.utime(changed, (1, 1))
        assert not has_stepped_aside(start(chain(), backends=f"sim:{profile}"))


def test_a_named_backend_that_is_missing_is_tried_and_warned_of_at_every_start():
    for _ in range(2):
        trial = Trial(chain(), backends="delegate:/no/such/library.so").call().settle()
        assert trial.events("unusable") and not has_stepped_aside(trial)


def test_with_no_usable_backend_other_models_step_aside_from_their_first_start():
    none = {"backends": "", "openvino.library": "/no/such/library.so"}
    none["litert_library"] = "/no/such/library.so"  # Or the model would be tried on XNNPACK.
    first = Trial(onnx_models.convnet(), **none).call().settle()
    if any(b["usable"] and b["name"] != "cpu" for b in first.report["backends"]):
        pytest.skip("this machine has an accelerator")
    other = Trial(onnx_models.convnet(layers=2), **none).call()
    assert has_stepped_aside(other) and "no usable backend" in other.reasons[0]["text"]


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_too_little_work_or_no_backend_steps_aside_at_once(suffix):
    assert has_stepped_aside(Trial(small_models.chain(suffix), backends="").call())
    assert has_stepped_aside(Trial(chain(), backends="cpu").call())
    assert not has_stepped_aside(Trial(small_models.chain(suffix)).call())


def open_model():
    b = onnx_models.Builder()
    return b.finish(b.op("Tanh", b.op("Neg", b.input([None, 4]))))


def test_a_model_with_open_shapes_steps_aside_only_once_its_shapes_are_known():
    assert not has_stepped_aside(Trial(open_model(), backends="").call())
    start(open_model())
    second = start(open_model())
    assert not has_stepped_aside(second)
    second.call(6).settle()
    wait_until(lambda: has_stepped_aside(start(open_model())))


def test_a_second_shape_withdraws_the_verdict_until_more_calls_have_come():
    first = start(open_model()).call(6)
    wait_until(lambda: has_stepped_aside(start(open_model())))
    first.call(inputs=first.inputs(shapes=[(7, 4)]))
    wait_until(lambda: not has_stepped_aside(start(open_model())))
    first.call(128)
    wait_until(lambda: has_stepped_aside(start(open_model())))


def test_a_program_that_reconfigures_is_told_and_is_claimed_from_then_on():
    start(chain())
    second = start(chain())
    second.session.reconfigure(policy="coverage")
    assert [e["level"] for e in second.call().events("stepped_aside")] == ["info", "warning"]
    third = start(chain())
    third.session.reconfigure(policy="coverage")
    assert not third.settle().call().on_cpu()


def test_sessions_take_turns_at_one_tuner_and_hand_its_workers_on(tmp_path):
    opened, hold = tmp_path / "opened", tmp_path / "hold"
    hold.touch()
    faults = f"count in=open serving=false counter={opened}; hang in=accept size=50 while={hold}"
    options = {"policy": "coverage", "planning": "background", "faults": faults}
    trials = [Trial(chain(length), **options) for length in range(3, 9)]
    for trial in trials:
        trial.call()
    assert all(not trial.settle().on_cpu() for trial in trials)
    assert opened.stat().st_size < len(trials)


def test_a_session_that_closes_while_it_waits_for_the_tuner_does_not_wait(tmp_path):
    asked = tmp_path / "asked"
    options = {"policy": "coverage", "planning": "background"}
    stuck = Trial(chain(), f"count in=accept counter={asked}; hang in=accept", **options).call()
    deadline = time.monotonic() + 60
    while not (asked.exists() and asked.stat().st_size):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    waiting, last = Trial(chain(3), **options).call(), Trial(chain(4), **options).call()
    assert not waiting.session.wait(0.1)
    del waiting, stuck
    gc.collect()
    assert not last.settle().on_cpu()


@pytest.mark.slow
def test_tuning_of_further_shapes_stops_until_calls_have_paid_for_it():
    options = {"policy": "coverage", "planning": "background", "max_shapes": 100}
    b = onnx_models.Builder()
    trial = Trial(
        b.finish(b.op("Tanh", b.input([None] * 4))), "hang in=accept size=4000", **options
    )

    def call_each_shape():  # No two are of one family, so they make no range.
        for shape in itertools.product([1, 2], repeat=4):
            trial.call(inputs=trial.inputs(shapes=[shape]))

    call_each_shape()
    call_each_shape()
    deadline = time.monotonic() + 300
    while not trial.session.tuned:
        assert time.monotonic() < deadline, json.dumps(trial.report["events"])
        time.sleep(0.1)
    planned = trial.region["shape_count"]
    assert 2 <= planned <= 4  # The first is free, and three more take the allowance of 12 s.
    call_each_shape()
    assert trial.session.tuned and trial.region["shape_count"] == planned
