"""Inputs and outputs that share memory, as a program's state does."""

import numpy as np
import pytest

import hosts
from tflite_hosts import Compiled, aligned
from tflite_models import Builder

SIZE = 64
CHECKED = {"policy": "coverage", "planning": "wait", "spot_check_share": 1}
OPTIONS = {
    "standby": {"policy": "cpu"},
    "sim": {"backends": "sim:ideal", **CHECKED},
    "sim in the background": {"backends": "sim:ideal", "policy": "coverage"},
    "sim, then cpu": {"backends": "sim:ideal", **CHECKED, "pin": "op:ADD=cpu"},
    "openvino": {"backends": "openvino", **CHECKED},
    "split by the host": {"backends": "sim:ideal", **CHECKED, "exclude_ops": "op:TANH"},
}


def stepping_model():
    """It gives the next state, and a function that does the same."""
    m = Builder()
    weights = m.random.normal(0, 0.1, (SIZE, SIZE)).astype("float32")
    state = m.input((SIZE,))
    y = m.op(
        "FULLY_CONNECTED",
        [m.op("RESHAPE", [state, [1, SIZE]], (1, SIZE)), weights, None],
        (1, SIZE),
    )
    y = m.op("RESHAPE", [m.op("TANH", [y], y.shape), [SIZE]], (SIZE,))
    return m.finish(m.op("ADD", [y, state], (SIZE,))), lambda x: x + np.tanh(weights @ x)


def check_steps(ours, step, shift=0):
    memory = aligned(SIZE + shift)
    given, made = memory[:SIZE], memory[shift:]
    for seed in range(24):
        given[:] = np.random.default_rng(seed).normal(size=SIZE)
        wanted = step(given)
        ours.run_on([given], [made])
        assert hosts.relative_error(made, wanted) < 0.01, seed
    return ours.report()


@pytest.mark.parametrize("shift", [0, 16])
@pytest.mark.parametrize("kind", OPTIONS)
def test_a_state_in_place_takes_one_step_and_raises_no_alarm(kind, shift):
    model, step = stepping_model()
    report = check_steps(Compiled(model, OPTIONS[kind]), step, shift)
    assert [event["text"] for event in report["events"] if event["level"] != "info"] == []
    assert report["counters"]["fallbacks"] == 0
    if "planning" in OPTIONS[kind]:
        assert report["counters"]["planned_runs"] >= 24


@pytest.mark.parametrize("fault", ["crash", "error", "noise size=0.5"])
def test_a_state_in_place_survives_a_fault(fault):
    model, step = stepping_model()
    options = {**OPTIONS["sim"], "sim.faults": f"{fault} serving=true call=12-"}
    assert check_steps(Compiled(model, options), step)["counters"]["fallbacks"] > 0
