"""An output that is bound over an input, as a state that is updated in place is."""

import numpy as np
import onnxruntime
import pytest

import hosts
from onnx_models import Builder

SIM = {"backends": "sim:ideal", "policy": "coverage", "planning": "wait"}
SIZE = 32


def accumulator(shape):
    """It gives state + tanh(x), and twice the state as it was before."""
    b = Builder()
    x, state = b.input(shape, name="x"), b.input(shape, name="state")
    return b.finish(b.op("Add", state, b.op("Tanh", x)), b.op("Add", state, state))


class InPlace:
    """The new state is written `shift` elements after the old one, in the same array."""

    def __init__(self, options, shape=(SIZE,), shift=0):
        self.model = hosts.load(accumulator(list(shape)), options)
        self.memory, self.shift = np.zeros(SIZE + shift, np.float32), shift
        self.random = np.random.default_rng(0)

    def step(self, run_options=None):
        x = self.random.uniform(-1, 1, SIZE).astype(np.float32)
        state, new, doubled = self.memory[:SIZE], self.memory[self.shift :], np.empty_like(x)
        wanted = state + np.tanh(x), 2 * state
        binding = self.model.host.io_binding()
        for name, array in ("x", x), ("state", state):
            binding.bind_input(name, "cpu", 0, np.float32, [SIZE], array.ctypes.data)
        for port, array in zip(self.model.host.get_outputs(), (new, doubled), strict=True):
            binding.bind_output(port.name, "cpu", 0, np.float32, [SIZE], array.ctypes.data)
        self.model.host.run_with_iobinding(binding, run_options)
        np.testing.assert_allclose((new, doubled), wanted, atol=1e-5)


@pytest.mark.parametrize("shape", [(SIZE,), ("length",)], ids=["fixed", "open"])
@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize(
    "options",
    [{"policy": "cpu"}, {"spot_check_share": 1}, {"pin": "op:Add=cpu", "spot_check_share": 1}],
    ids=["standby", "on the device", "ending on cpu"],
)
def test_a_state_is_updated_once_however_the_call_is_answered(options, shape, shift):
    loop = InPlace({**SIM, **options}, shape, shift)
    for _ in range(20):
        loop.step()
    counters = loop.model.report()["counters"]
    assert counters["fallbacks"] == 0
    assert counters["planned_runs"] == (0 if "policy" in options else 20)


def test_spot_checks_see_the_state_as_it_came_in():
    loop = InPlace({**SIM, "spot_check_share": 0.9, "pin": "op:Add=cpu"})
    for _ in range(200_000):
        loop.step()
        if (report := loop.model.report())["counters"]["spot_checks"] >= 3:
            break
    assert report["counters"]["spot_checks"] >= 3
    assert not [event for event in report["events"] if event["level"] == "warning"]


@pytest.mark.parametrize("fault", ["error", "crash", "nan"])
@pytest.mark.parametrize("isolation", ["process", "none"])
def test_the_state_is_intact_after_a_fault_late_in_the_plan(tmp_path, fault, isolation):
    if (fault, isolation) == ("crash", "none"):
        pytest.skip("without a worker a crash is the application's")
    b = Builder()
    x, state = b.input([SIZE], name="x"), b.input([SIZE], name="state")
    doubled = b.op("Add", state, state, name="old")
    new = b.op("Add", state, b.op("Tanh", x), name="new")
    # The last op, which adds nothing, runs on the device after cpu has written the new state.
    late = b.op("Add", doubled, b.op("Sub", new, new, name="zero"), name="late")
    options = {**SIM, "isolation": isolation, "pin": "name:new=cpu"}
    loop = InPlace(None)
    faults = f"{fault} name=late while={tmp_path}/strike"
    loop.model = hosts.load(b.finish(new, late), {**options, "sim.faults": faults})
    for _ in range(12):
        loop.step()
    (tmp_path / "strike").touch()
    loop.step()
    assert loop.model.report()["counters"]["fallbacks"] == 1


def test_a_call_that_fails_leaves_the_state_as_it_was():
    loop = InPlace(SIM)
    loop.step()
    before, given_up = loop.memory.copy(), onnxruntime.RunOptions()
    given_up.terminate = True
    with pytest.raises(Exception, match="terminate"):
        loop.step(given_up)
    assert np.array_equal(loop.memory, before)
