"""A log callback that is slow on another thread holds no call up.

Each test blocks the callback until its calls have returned, so none of them is timed.
"""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import c_api
from trials import Trial, chain

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)


class BlockedLog:
    """The callback does not return from a line that holds `word`, until the test ends."""

    def __init__(self):
        self.word, self.lines = None, []
        self.entered, self.released = threading.Event(), threading.Event()
        self.callback = CALLBACK(self.take)

    def take(self, _user, _level, line):
        self.lines.append(line.decode())
        if self.word and self.word in self.lines[-1]:
            self.entered.set()
            self.released.wait()


@pytest.fixture
def log():
    blocked = BlockedLog()
    c_api.library().deputy_set_log_callback(blocked.callback, None)
    yield blocked
    blocked.released.set()
    c_api.library().deputy_set_log_callback(None, None)


def returns(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(60)
    return not thread.is_alive()


def test_calls_go_on_while_a_change_is_being_logged(log):
    trial = Trial(chain(), policy="coverage", log_level="info").serve()
    log.word = "new options"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(trial.session.reconfigure, policy="cpu")
        try:
            assert log.entered.wait(60)
            before = trial.counters["planned_runs"]
            assert returns(lambda: trial.call(5))
            assert (trial.counters["runs"] > 5, trial.counters["planned_runs"]) == (True, before)
        finally:
            log.released.set()


def test_a_call_that_must_log_does_not_wait_for_the_callback_and_loses_no_line(log, tmp_path):
    faults = f"error serving=true while={tmp_path}/strike"
    failing = Trial(chain(), faults, policy="coverage", planning="background").serve()
    other = Trial(chain(2), policy="coverage", log_level="info").serve()
    log.word = "new options"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(other.session.reconfigure, max_error=0.5, log_level="info")
        try:
            assert log.entered.wait(60)
            (tmp_path / "strike").touch()
            assert returns(failing.call) and failing.counters["fallbacks"] == 1
        finally:
            log.released.set()
    assert any("answered from cpu" in line for line in log.lines)


def test_calls_go_on_while_the_watcher_logs_a_retry(log):
    faults = "error serving=true"
    trial = Trial(chain(), faults, policy="coverage", planning="background", log_level="info")
    log.word = "tried again"
    try:
        trial.call_until(lambda _: log.entered.is_set())
        assert returns(lambda: trial.call(5))
    finally:
        log.released.set()
