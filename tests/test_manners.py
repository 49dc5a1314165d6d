"""Good manners inside someone else's process."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hosts
from hosts import CHECKOUT
from small_models import chain

PLAN = {"backends": "sim:ideal", "policy": "coverage", "planning": "wait", "run_timeout_ms": 60000}
both_hosts = pytest.mark.parametrize("suffix", ["tflite", "onnx"])


def on_a_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def cases_for(model, count):
    alone = hosts.load(model)
    return [(x, alone.run(x)) for x in map(alone.random_inputs, range(count))]


def check(ours, cases):
    for inputs, answers in cases:
        assert hosts.worst_error(ours.run(inputs), answers) < 1e-6


@both_hosts
@pytest.mark.parametrize("isolation", ["process", "none"])
def test_a_driver_that_is_bound_to_one_thread(suffix, isolation):
    model = chain(suffix)
    cases = cases_for(model, 12)
    options = {**PLAN, "isolation": isolation, "sim.faults": "one_thread; one_thread in=compile"}
    holder = [on_a_new_thread(lambda: hosts.load(model, options))]
    check(holder[0], cases)
    on_a_new_thread(lambda: check(holder[0], cases))
    counters = holder[0].report()["counters"]
    on_a_new_thread(holder.clear)
    # Without a worker it is called from the application's threads, and the standby steps in.
    assert (counters["fallbacks"] == 0) == (isolation == "process")
    assert counters["planned_runs"] > 0


def scheduling_of(thread):
    return os.sched_getaffinity(thread), os.getpriority(os.PRIO_PROCESS, thread)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one core")
@both_hosts
def test_the_scheduling_of_a_calling_thread_is_the_applications_alone(suffix, tmp_path):
    model, runs = chain(suffix), tmp_path / "runs"
    slow = {"sim.real_time": True, "sim.launch_us": 2000, "spot_check_share": 0}
    faults = f"count counter={runs}; hang while={tmp_path}/hold size=500"
    faults += f"; crash while={tmp_path}/strike"
    ours, cases = hosts.load(model, {**PLAN, **slow, "sim.faults": faults}), cases_for(model, 10)

    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_native_id).result()
        cores, niceness = scheduling_of(thread)
        calls = pool.submit(check, ours, cases)  # The first call also tunes.
        while not calls.done():
            assert scheduling_of(thread) == (cores, niceness)
            time.sleep(0.001)
        calls.result()

        # A change that is made while the worker has the call stays, even if the worker crashes.
        (tmp_path / "hold").touch()
        for core, crashes in ((min(cores), False), (max(cores), True)):
            os.sched_setaffinity(thread, cores)
            if crashes:
                (tmp_path / "strike").touch()
            before = runs.stat().st_size
            call = pool.submit(check, ours, cases[:1])
            while runs.stat().st_size == before and not call.done():
                time.sleep(0.001)
            niceness = min(niceness + 1, 19)
            os.sched_setaffinity(thread, {core})
            os.setpriority(os.PRIO_PROCESS, thread, niceness)
            call.result()
            assert scheduling_of(thread) == ({core}, niceness)
    assert ours.report()["counters"]["fallbacks"] == 1


@both_hosts
@pytest.mark.parametrize("isolation", ["process", "none"])
def test_a_driver_that_is_not_re_entrant(suffix, isolation):
    model = chain(suffix)
    cases = cases_for(model, 80)
    options = {**PLAN, "isolation": isolation, "sim.faults": "one_call"}
    # An Interpreter serves one thread at a time, so there the threads share only the device.
    loaded = [hosts.load(model, options) for _ in range(8 if suffix == "tflite" else 1)]
    for ours in loaded:
        check(ours, cases[:10])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: check(loaded[i % len(loaded)], cases[i::8]), range(8)))
    for ours in loaded:
        counters = ours.report()["counters"]
        assert counters["fallbacks"] == 0 and counters["planned_runs"] > 10


@both_hosts
def test_isolation_changes_no_answer(suffix):
    options = {**PLAN, "backends": "sim:generic", "max_error": 0.01}
    apart, here = (
        hosts.load(chain(suffix), {**options, "isolation": isolation, "cache_dir": "off"})
        for isolation in ("process", "none")
    )
    for seed in range(12):
        inputs = apart.random_inputs(seed)
        assert np.array_equal(apart.run(inputs)[0], here.run(inputs)[0])
    assert here.report()["counters"]["planned_runs"] > 0


@both_hosts
@pytest.mark.parametrize(
    "scenario",
    [
        "exits",
        "hung",
        "forks",
        "preloads",
        "rounds 40",
        pytest.param("exits 40", marks=pytest.mark.slow),
        pytest.param("rounds 2000", marks=pytest.mark.slow),
    ],
)
def test_an_odd_application(scenario, suffix, tmp_path):
    model = tmp_path / f"model.{suffix}"
    model.write_bytes(chain(suffix))
    (tmp_path / "scratch").mkdir()
    name, *arguments = scenario.split()
    done = subprocess.run(
        [sys.executable, CHECKOUT / "tests" / "odd_applications.py", name, model, *arguments],
        env={**os.environ, "TMPDIR": str(tmp_path / "scratch")},
        capture_output=True,
        text=True,
        timeout=3600,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr[-4000:]


@pytest.mark.parametrize(
    ("worker", "cause"),
    [(None, "does not exist"), ("", "Permission denied"), ("#!/bin/sh\nexit 127\n", "status 127")],
)
def test_cpu_answers_when_no_worker_can_start(worker, cause, build_folder, tmp_path):
    for folder in ("bin", "lib/deputy"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(build_folder / "bin" / "deputy", tmp_path / "bin")
    shutil.copy(build_folder / "lib" / "libdeputy.so.0", tmp_path / "lib")
    for name in ("devices", "packages"):
        (tmp_path / "lib/deputy" / name).symlink_to(build_folder / "lib/deputy" / name)
    (tmp_path / "lib/deputy/backends").mkdir()
    for name in ("cpu.so", "sim.so"):
        shutil.copy(build_folder / "lib/deputy/backends" / name, tmp_path / "lib/deputy/backends")
    if worker is not None:
        (tmp_path / "lib/deputy/deputy-worker").write_text(worker)
        (tmp_path / "lib/deputy/deputy-worker").chmod(0o755 if worker else 0o644)
    (tmp_path / "model.tflite").write_bytes(chain("tflite"))
    [(inputs, answers)] = cases_for(chain("tflite"), 1)
    np.save(tmp_path / "input.npy", inputs[0])
    flags = "--input input.npy --output out --backends sim:ideal --policy coverage --report r.json"
    done = subprocess.run(
        [tmp_path / "bin" / "deputy", "run", "model.tflite", *flags.split()],
        cwd=tmp_path,
        env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path / "lib")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and cause in done.stderr, done.stderr
    assert hosts.relative_error(np.load(tmp_path / "out" / "output_0.npy"), answers[0]) < 1e-6
    events = json.loads((tmp_path / "r.json").read_text())["events"]
    assert any(cause in event["text"] for event in events)
