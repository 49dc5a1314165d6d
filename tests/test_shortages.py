"""What the machine lacks at one start must cost a later start nothing. tests/c/test_tuner.c has a
shortage meet every step of tuning. Here they are real ones."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest

from trials import Trial, chain

OVER_A_MEGABYTE = {"length": 2, "channels": 192, "side": 2}


@pytest.fixture
def plan(cli, tmp_path):
    def run(backend, shape=None, **how):
        model = tmp_path / "model.tflite"
        model.write_bytes(chain(**shape or {"length": 3}))
        flags = ["--backends", backend, "--policy", "coverage", "--json"]
        done = cli("plan", model, *flags, status=None if how else 0, timeout=120, **how)
        return json.loads(done.stdout) if done.stdout.startswith("{") else None

    return run


def limit(which, most):
    return lambda: resource.setrlimit(which, (most, most))


def offloaded(report):
    return [node["target"] not in ("cpu", "host") for node in report["nodes"]] if report else []


def test_a_scratch_folder_that_cannot_be_made(plan):
    during = plan("openvino", env={"TMPDIR": "/proc"})
    assert {node["reason"]["code"] for node in during["nodes"]} == {"dropped"}
    assert any("set TMPDIR" in event["text"] for event in during["events"])
    assert all(offloaded(plan("openvino")))


def test_files_that_cannot_grow(plan):
    during = plan("sim:ideal", OVER_A_MEGABYTE, preexec_fn=limit(resource.RLIMIT_FSIZE, 1 << 20))
    assert not any(offloaded(during))
    assert all(offloaded(plan("sim:ideal", OVER_A_MEGABYTE)))


def test_too_few_descriptors_at_any_step(plan):
    """Each start has a few more, until one has enough. They all share a cache."""
    for most in range(8, 64, 2):
        during = plan("sim:ideal", preexec_fn=limit(resource.RLIMIT_NOFILE, most))
        codes = {node["reason"]["code"] for node in during["nodes"]} if during else set()
        assert not codes & {"compile_failed", "run_failed", "inaccurate", "unsupported"}, most
        if any(offloaded(during)):
            break
    assert most > 8
    assert all(offloaded(plan("sim:ideal")))


def children(process):
    tasks = Path(f"/proc/{process}/task").glob("*/children")
    return {int(child) for task in tasks for child in task.read_text().split()}


def test_a_worker_that_is_killed_at_every_start_is_not_held_against_its_backend():
    for start in range(4):
        others = children(os.getpid())
        trial = Trial(chain(3), policy="coverage", **{"sim.version": "killed"}).call(2).settle()
        assert not trial.on_cpu(), start
        for keeper in children(os.getpid()) - others:
            for worker in children(keeper):
                os.kill(worker, signal.SIGKILL)
        trial.call_until(lambda t: t.events("crash"))
        served = trial.counters["planned_runs"]
        trial.call_until(lambda t, served=served: t.counters["planned_runs"] > served)
        del trial


def test_a_program_gets_its_backend_once_the_shortage_has_passed(tmp_path, monkeypatch):
    scratch = tmp_path / "not-yet"
    monkeypatch.setenv("TMPDIR", str(scratch))  # The workers inherit it.
    trial = Trial(chain(3), backends="openvino", policy="coverage", tolerance=0.02).call()
    assert trial.on_cpu() == [0, 1, 2]
    scratch.mkdir()
    trial.call_until(lambda t: not t.on_cpu())
