"""Weights exist once, and memory is checked before it is taken. bench/costs.py has the figures."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hosts
import large_models
import onnx_models
from bench import usage
from trials import Trial, chain

SIZE_MB = 48
SERVED = {"backends": "openvino", "policy": "coverage", "max_error": 0.2, "tolerance": 0.2}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return {form: large_models.with_weights(folder, form, SIZE_MB) for form in large_models.FORMS}


def mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().splitlines()


def mapped_mb(pid, name):
    ranges = (line.split()[0].split("-") for line in mappings(pid) if name in line)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges) / 2**20


def workers_that_map(name):
    return [pid for pid in usage.tree()[1:] if mapped_mb(pid, name)]


def texts(trial):
    return " ".join(event["text"] for event in trial.report["events"])


def cgroup(root, **files):
    """A stand-in for /sys whose top group has these files, whichever version this system uses."""
    for mount in ("", "memory", "cpu"):
        (root / "fs/cgroup" / mount).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (root / "fs/cgroup" / mount / name.replace("_", ".", 1)).write_text(f"{value}\n")
    return root


def in_new_process(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": f"{hosts.CHECKOUT}/tests:{hosts.CHECKOUT}"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("form", large_models.FORMS)
def test_a_worker_maps_the_weights_and_is_sent_no_copy(tmp_path, form):
    path = large_models.with_weights(tmp_path, form, 24, seed=large_models.FORMS.index(form))
    trial = Trial(path, **SERVED, spot_check_share=0.5, cache_dir="off").serve()
    checks, calls = trial.counters["checks"], trial.counters["runs"]
    trial.call_until(
        lambda t: t.counters["checks"] > checks + 2 and t.counters["runs"] > calls + 50
    )
    source = {"onnx": path.with_suffix(".data").name, "inline": "deputy-weights"}
    workers = workers_that_map(source.get(form, path.name))
    assert len(workers) == 1, "no worker is started for a large model's spot checks"
    for worker in workers:
        assert mapped_mb(worker, "deputy-arguments") < 1
        assert Path(f"/proc/{worker}/oom_score_adj").read_text() == "1000\n"
    assert trial.counters["planned_runs"] > 0
    assert 12 < trial.report["summary"]["loaded_memory_mb"] < 1000


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_a_model_whose_file_is_gone_is_still_tuned(tmp_path, form):
    trial = Trial(large_models.with_weights(tmp_path, form, 2), **SERVED)
    for file in tmp_path.glob("weights-*"):
        file.unlink()
    assert trial.serve().call(2).on_cpu() == []


def test_weights_that_are_overwritten_after_loading_are_not_read_again(tmp_path):
    path = large_models.with_weights(tmp_path, "onnx", 2)
    trial = Trial(path, **SERVED)
    path.with_suffix(".data").write_bytes(b"")
    trial.call(3)
    assert "has been written to since the model was loaded" in texts(trial)


def skip_unless_on_disk(folder):
    if "tmpfs" in subprocess.check_output(["stat", "-f", "-c%T", folder], text=True):
        pytest.skip(f"{folder} is on no disk")


@pytest.mark.parametrize("is_file", [True, False], ids=["a file", "bytes"])
def test_idle_weights_move_to_the_disk_only_if_they_came_from_one(large, cache_home, is_file):
    skip_unless_on_disk(cache_home.parent)
    model = large["inline"] if is_file else large["inline"].read_bytes()
    trial = Trial(model, pin="op:*=cpu").call().settle()
    assert (mapped_mb("self", f"{cache_home}/deputy/#") >= SIZE_MB) == is_file
    assert is_file or mapped_mb("self", "deputy-weights") >= SIZE_MB
    trial.session.reconfigure(pin="op:*=sim")
    assert trial.call_until(lambda t: t.counters["planned_runs"]).on_cpu() == []


@pytest.mark.parametrize("is_file", [True, False], ids=["a file", "bytes"])
def test_openvino_maps_inline_weights_only_if_they_came_from_a_file(tmp_path, monkeypatch, is_file):
    skip_unless_on_disk(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    path = large_models.with_weights(tmp_path, "inline", 21)
    options = {**SERVED, "backends": f"own{is_file:d}=openvino"}  # A new name gets a new worker.
    trial = Trial(path if is_file else path.read_bytes(), **options).serve()
    assert trial.on_cpu() == []
    scratch = f"{tmp_path}/deputy-scratch-"
    assert sum(mapped_mb(pid, scratch) for pid in usage.tree()) == pytest.approx(21 * is_file, 0.1)
    assert not list(tmp_path.glob("deputy-scratch-*/*")), "the file's name is removed at once"


GROWTH = """
import json, sys, hosts
from bench import usage
options = json.loads(sys.argv[2])
hosts.load(sys.argv[3], options and {"policy": "cpu"})  # Loads the libraries.
with usage.Peak(usage.memory_mb) as peak:
    before = usage.memory_mb()
    engine = hosts.load(sys.argv[1], options)
    for seed in range(10):
        engine.run(engine.random_inputs(seed))
    end = usage.memory_mb()
report = engine.report() if options else {}
print(json.dumps({"peak": peak.most - before, "end": end - before, **report}))
"""


def growth(path, tmp_path, options):
    small = large_models.with_weights(tmp_path, path.suffix[1:], 1)
    return in_new_process(GROWTH, path, json.dumps(options), small)


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_a_standby_holds_no_more_copies_than_the_host(large, tmp_path, form):
    host, ours = (growth(large[form], tmp_path, o) for o in (None, {"policy": "cpu"}))
    assert ours["counters"]["runs"] == 10
    assert ours["end"] < host["end"] + 0.6 * SIZE_MB


def test_finding_shapes_does_not_hold_every_tensor_at_once(tmp_path):
    path = large_models.deep_chain(tmp_path, 100, 4)
    found = growth(path, tmp_path, {"backends": "sim:ideal", "planning": "off"})
    assert any("no plan is stored" in event["text"] for event in found["events"])
    assert found["peak"] < 100 * 4 / 2


@pytest.mark.slow
def test_tuning_keeps_within_a_limit_that_holds_one_plan_at_a_time(large, tmp_path):
    options = {"backends": "openvino", "policy": "coverage", "planning": "wait"}
    found = growth(large["onnx"], tmp_path, {**options, "max_memory_mb": 330})
    assert found["counters"]["planned_runs"] > 0
    assert found["peak"] <= 330


def test_tuning_that_cannot_fit_is_skipped_and_leaves_no_verdict(large):
    limited = Trial(large["onnx"], policy="coverage", max_memory_mb=150).call(2)
    assert "max_memory_mb leaves" in texts(limited)
    assert limited.counters["planned_runs"] == limited.counters["compiles"] == 0
    assert Trial(large["onnx"], policy="coverage").call().on_cpu() == []


def test_a_worker_that_outgrows_the_limit_is_ended_and_its_backend_not_blamed():
    faults = "leak_memory in=compile size=200; hang in=compile"
    trial = Trial(chain(), faults, policy="coverage", max_memory_mb=200).call()
    assert "the worker was ended as it grew" in texts(trial)
    assert not trial.events("crash", "timeout")
    assert trial.region["origin"] == "tuned" and trial.on_cpu() != []


@pytest.mark.parametrize(
    "files",
    [("memory_max", "memory_current"), ("memory_limit_in_bytes", "memory_usage_in_bytes")],
    ids=["version 2", "version 1"],
)
@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_the_host_runs_a_model_whose_standby_does_not_fit_the_cgroup(large, tmp_path, form, files):
    limit, used = files
    root = cgroup(tmp_path, **{limit: 1000 << 20, used: 950 << 20})
    trial = Trial(large[form], policy="cpu", sysfs_root=root).call()
    assert set(trial.targets) == {"host"}
    assert "the cgroup leaves 50 MB" in texts(trial)
    cgroup(tmp_path, memory_stat=f"inactive_file {500 << 20}\ntotal_inactive_file {500 << 20}")
    assert set(Trial(large[form], policy="cpu", sysfs_root=root).call().targets) == {"cpu"}


def test_tuning_resumes_when_the_cgroup_has_room_again(tmp_path):
    root = cgroup(tmp_path, memory_max=1000 << 20, memory_current=990 << 20)
    trial = Trial(chain(), policy="coverage", sysfs_root=root).call()
    assert "the cgroup leaves 10 MB" in texts(trial)
    cgroup(tmp_path, memory_max="max")
    assert trial.serve().on_cpu() == []


# Left to itself, malloc moves its threshold for mapping a block. The host's own peak then varies by
# 40 MB from one process to the next, with the layout of its heap.
ADDRESS_LIMIT = """
import ctypes, json, resource, sys, hosts
M_MMAP_THRESHOLD = -3
assert ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 << 10)
def size(key):
    return next(int(l.split()[1]) << 10 for l in open("/proc/self/status") if l.startswith(key))
import ai_edge_litert.interpreter, onnxruntime
options, limit = json.loads(sys.argv[2]), int(sys.argv[3])
if limit:
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
engine = hosts.load(sys.argv[1], options)
answers = [float(engine.run(engine.random_inputs(seed))[0].sum()) for seed in range(3)]
print(json.dumps([size("VmPeak"), answers]))
"""


@pytest.mark.parametrize("form", large_models.FORMS)
def test_a_model_answers_in_little_more_address_space_than_the_host_needs(large, form):
    needed, wanted = in_new_process(ADDRESS_LIMIT, large[form], "null", 0)
    _, got = in_new_process(ADDRESS_LIMIT, large[form], "{}", needed + (24 << 20))
    assert got == pytest.approx(wanted, rel=1e-3)


def test_only_the_winner_reaches_the_cache(cache_home):
    slow = "hang in=compile size=1100"
    options = {"a.faults": f"{slow}; zero", "b.faults": slow, "backends": "a=sim:ideal,b=sim:ideal"}
    trial = Trial(chain(1), **options, policy="coverage", cache_dir=cache_home / "deputy")
    trial.serve()
    assert trial.counters["compiles"] > 1
    assert len(list(cache_home.glob("deputy/*.slice"))) == len(trial.report["slices"]) == 1


def threads():
    return len(os.listdir("/proc/self/task"))


def test_threads_follow_the_quota_unless_the_application_has_chosen(tmp_path):
    model = onnx_models.convnet()
    for name, files in {
        "2": {"cpu_max": "50000 100000"},
        "1": {"cpu_cfs_quota_us": 100000, "cpu_cfs_period_us": 100000},
    }.items():
        options = {"policy": "cpu", "sysfs_root": cgroup(tmp_path / name, **files)}
        assert hosts.load(model, options, threads=0).report()["threads"] == 1
        assert hosts.load(model, options, threads=3).report()["threads"] == 3


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_many_regions_do_not_each_start_a_pool(suffix):
    if suffix == "tflite":
        model, excluded = chain(24), ",".join(f"index:{i}" for i in range(1, 24, 2))
    else:
        model, excluded = onnx_models.convnet(layers=12, channels=4, size=8), "op:Relu"
    before = threads()
    engine = hosts.load(model, {"policy": "cpu", "exclude_ops": excluded}, threads=4)
    engine.run(engine.random_inputs())
    assert len(engine.report()["regions"]) >= 10
    assert threads() - before <= 16
