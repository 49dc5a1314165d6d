"""Targets with recipes: how they are offered, checked, reported and stored.

A pin takes the race out of each test, so that none depends on which target is faster here.
"""

import re

import numpy as np
import pytest

import hosts
from tflite_models import Builder
from trials import Trial, chain

PINNED = {"backends": "cpu", "pin": "name:*=cpu+rewrites", "tolerance": 0.02}
NO_BACKEND = {"backends": "", "openvino.library": "/no/such/library.so"}


@pytest.fixture(autouse=True)
def _as_by_default(monkeypatch):
    monkeypatch.delenv("DEPUTY_STEP_ASIDE")


def uint8_chain():
    return chain(4, "uint8", side=24, channels=16)


def targets_of_cpu(trial):
    return trial.report["backends"][0]["targets"]


def rewrites(trial):
    return [node["rewrites"] for node in trial.report["nodes"]]


def runs_as_int8(trial):
    return ["uint8 as int8" in each for each in rewrites(trial)]


def has_stepped_aside(trial):
    return trial.reasons[0]["code"] == "stepped_aside"


def test_cpu_serves_a_rewritten_model_in_the_applications_process():
    trial = Trial(uint8_chain(), **PINNED).serve()
    served = trial.counters["planned_runs"]
    trial.call(3)
    assert trial.counters["planned_runs"] == served + 3
    assert trial.targets == ["cpu"] * 4 and all(runs_as_int8(trial))
    assert trial.counters["checks"] > 0 and trial.region["accuracy"]["outputs"]
    assert trial.region["copies"] == []  # A worker would have needed them.
    assert trial.session.report().nodes[1].rewrites == ("uint8 as int8",)
    assert re.search("uint8 as int8 +4 nodes", str(trial.session.report()))


def test_with_no_other_backend_deputy_stays_only_for_a_model_that_it_can_rewrite():
    stays = Trial(uint8_chain(), backends="cpu", tolerance=0.1).call().settle()
    assert "all on cpu+rewrites" in [each["name"] for each in stays.region["candidates"]]
    assert has_stepped_aside(Trial(uint8_chain(), backends="cpu", rewrites="off").call())
    assert has_stepped_aside(Trial(chain(side=24, channels=16), backends="cpu").call())


@pytest.mark.parametrize("more", [{"rewrites": "off"}, {"cpu.kernels": "builtin"}])
def test_no_recipe_is_tried_if_it_is_turned_off_or_is_for_other_kernels(more):
    trial = Trial(uint8_chain(), **PINNED, **more).call().settle()
    assert targets_of_cpu(trial) == ["cpu"] and rewrites(trial) == [[]] * 4
    assert trial.events("pin_refused")


def test_a_model_that_no_pass_changes_gets_no_target_and_no_pricing():
    trial = Trial(chain(side=24, channels=16), backends="cpu", step_aside=False).call().settle()
    assert targets_of_cpu(trial) == ["cpu"] and not trial.region["node_times"]


def test_the_kill_switch_runs_the_model_as_it_was_written():
    trial = Trial(uint8_chain(), **PINNED).serve()
    trial.session.reconfigure(policy="cpu")
    trial.tolerance = 0
    assert rewrites(trial.call(2).settle()) == [[]] * 4


@pytest.mark.slow
def test_rewrites_can_be_turned_off_while_the_model_runs():
    trial = Trial(uint8_chain(), **PINNED).serve()
    trial.session.reconfigure(rewrites="off")
    trial.call_until(lambda t: t.region["state"] == "standby")
    assert rewrites(trial) == [[]] * 4


def with_one_fragile_layer():
    """The second layer's weights are 1 step from zero but for one that is 255, so in int8 they are
    all rounded away."""
    m = Builder("uint8")
    x = m.conv(m.input((1, 24, 24, 16)), 16)
    stored = np.ones((16, 3, 3, 16), "uint8")
    stored[:, 0, 0, 0] = 255
    silent = m.tensor(x.shape)
    mask = m.constant(np.array([0] + [32] * 15, "uint8"), scale=1 / 32)
    m.op("MUL", [x, mask], silent)  # So the large weights meet only zeros.
    weights = m.constant(stored, scale=0.05)
    bias = m.constant(np.zeros(16, "int32"), scale=np.float32(0.05) * np.float32(x.scale))
    y = m.op("CONV_2D", [silent, weights, bias], x.shape, padding=0, stride_w=1, stride_h=1)
    return m.finish(m.conv(y, 16))


def test_weights_that_are_rounded_again_are_a_loss_and_no_defect():
    m = Builder("uint8")
    x = m.input((1, 24, 24, 16))
    stored = np.random.default_rng(0).integers(0, 21, (16, 3, 3, 16)).astype("uint8")
    stored[0, 1, 1, 0] = 255  # So the first channel's other weights lose a bit.
    weights = m.constant(stored, scale=0.003, zero_point=10)
    bias = m.constant(np.zeros(16, "int32"), scale=np.float32(0.003) * np.float32(x.scale))
    y = m.op("CONV_2D", [x, weights, bias], x.shape, padding=0, stride_w=1, stride_h=1)
    trial = Trial(m.finish(y), **{**PINNED, "tolerance": 0.03}, layer_errors=True).serve()
    own = trial.report["nodes"][0]["targets"]["cpu+rewrites"]["own_error"]
    assert own["max_abs"] >= 3 * y.scale
    assert runs_as_int8(trial) == [True]


def test_a_node_that_a_rewrite_gets_wrong_stays_as_it_was_written():
    trial = Trial(with_one_fragile_layer(), **PINNED).serve().call(3)
    assert runs_as_int8(trial) == [True, True, False, True]
    assert trial.reasons[2]["code"] == "inaccurate"
    assert "cpu+rewrites" in trial.reasons[2]["text"]


def test_a_rewrite_that_goes_wrong_on_later_inputs_is_caught_and_taken_back(tmp_path):
    m = Builder("uint8")
    x = m.input((1, 24, 24, 16))
    stored = np.zeros((16, 1, 1, 16), "uint8")
    stored[..., 0], stored[..., 1:] = 255, 1
    weights = m.constant(stored, scale=0.02)
    bias = m.constant(np.zeros(16, "int32"), scale=np.float32(0.02) * np.float32(x.scale))
    y = m.op("CONV_2D", [x, weights, bias], x.shape, padding=0, stride_w=1, stride_h=1)

    def values(channels):
        """The small weights, which int8 loses, matter only if their channels are not zero."""
        made = np.full(x.shape, x.zero_point, "uint8")
        made[..., channels] = m.random.integers(100, 150, x.shape)[..., channels]
        return made

    for number in range(8):
        np.save(tmp_path / f"{number}.npy", values(slice(0, 1)))
    trial = Trial(m.finish(y), **PINNED, spot_check_share=1, samples=tmp_path)
    trial.call(inputs=[values(slice(0, 1))]).settle()
    assert runs_as_int8(trial) == [True]
    for _ in range(12):
        trial.call(inputs=[values(slice(1, None))]).settle()
    assert runs_as_int8(trial) == [False] and trial.counters["fallbacks"] > 0


def test_a_rewritten_plan_comes_back_from_the_cache_and_from_a_bundle(cli, tmp_path):
    model, bundle = tmp_path / "model.tflite", tmp_path / "plan.bundle"
    model.write_bytes(uint8_chain())
    cli("plan", model, "--backends", "cpu", "--pin", PINNED["pin"], "--save", bundle)
    Trial(uint8_chain(), **PINNED).serve()
    alone = {"backends": "cpu", "planning": "off", "cache_dir": "off", "bundle": bundle}
    for origin, options in ("cache", PINNED), ("bundle", {**alone, "tolerance": 0.02}):
        trial = Trial(uint8_chain(), **options).serve()
        assert trial.region["origin"] == origin and all(runs_as_int8(trial))
    refused = Trial(uint8_chain(), **alone, rewrites="off").call().settle()
    assert "cpu+rewrites" in refused.events("bundle_refused")[0]["text"]


@pytest.mark.slow
def test_a_verdict_from_a_start_without_rewrites_does_not_hold_with_them():
    model = hosts.load(uint8_chain(), {"rewrites": "off", "planning": "wait", **NO_BACKEND})
    model.run(model.random_inputs())
    assert model.session.wait(300)
    if any(b["usable"] and b["name"] != "cpu" for b in model.report()["backends"]):
        pytest.skip("this machine has an accelerator")
    assert has_stepped_aside(Trial(uint8_chain(), rewrites="off", **NO_BACKEND).call())
    assert not has_stepped_aside(Trial(uint8_chain(), tolerance=0.1, **NO_BACKEND).call())
