"""The host's session options and run options, with Deputy attached."""

import ctypes
import os
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import onnx_models
from onnx_hosts import (
    CPU,
    OPENVINO,
    SIM,
    create,
    faults_of,
    left_to_host,
    load_adapter,
    ops_off_cpu,
    report_of,
)
from onnx_models import Builder

LEVELS = onnxruntime.GraphOptimizationLevel
IMAGE = {"input_0": np.ones((1, 3, 16, 16), np.float32)}


def entry(key, value="1"):
    return lambda settings: settings.add_session_config_entry(key, value)


def attribute(name, value):
    return lambda settings: setattr(settings, name, value)


def cores_of(task):
    try:
        return os.sched_getaffinity(task)
    except ProcessLookupError:
        return None


@pytest.fixture
def application(build_folder):
    """A library of the application's, with custom ops and its own way to create threads."""
    return str(build_folder / "fixtures" / "onnx_custom_op.so")


@pytest.mark.parametrize(
    ("configure", "words"),
    [
        (entry("session.disable_model_compile"), "disable_model_compile"),
        (attribute("use_deterministic_compute", True), "use_deterministic_compute"),
    ],
    ids=["compiling disabled", "deterministic"],
)
def test_a_setting_that_keeps_every_node_with_the_host(configure, words):
    model = onnx_models.convnet()
    session = create(model, configure, **SIM)
    np.testing.assert_equal(session.run(None, IMAGE), create(model, configure).run(None, IMAGE))
    assert all(words in node["reason"]["text"] for node in report_of(session)["nodes"])


@pytest.mark.parametrize(
    "configure",
    [
        entry("session.disable_model_compile", "0"),
        entry("session.disable_cpu_ep_fallback"),
        entry("session.load_model_format", "ONNX"),
        entry("session.intra_op.spin_duration_us", "50"),
        entry("session.use_env_allocators"),
        entry("session.an_entry_of_a_later_release"),
        attribute("enable_cpu_mem_arena", False),
        attribute("execution_mode", onnxruntime.ExecutionMode.ORT_PARALLEL),
    ],
)
def test_a_setting_that_leaves_the_model_to_deputy(configure, capfd, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(onnx_models.convnet().SerializeToString())
    session = create(model, configure, **SIM)
    np.testing.assert_allclose(session.run(None, IMAGE), create(model).run(None, IMAGE), atol=1e-5)
    assert "Conv" in ops_off_cpu(session)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("how", ["entry", "argument"])
def test_a_disabled_optimiser_is_disabled_in_the_standby(how):
    """Folding the scale into the MatMul multiplies in another order, which does not overflow."""
    b = Builder()
    scaled = b.op("Mul", b.input([1, 1], name="x"), np.float32(1e30))
    model = b.finish(b.op("MatMul", scaled, np.full((1, 1), 1e-30, np.float32)))
    inputs = {"x": np.full((1, 1), 1e30, np.float32)}
    names = ["NchwcTransformer", "MatMulScaleFusion"]
    configure = entry("optimization.disable_specified_optimizers", ";".join(names))
    arguments = (configure, None) if how == "entry" else (None, names)
    assert np.isfinite(create(model, **CPU).run(None, inputs)[0])
    assert np.isinf(create(model, *arguments).run(None, inputs)[0])
    assert np.isinf(create(model, *arguments, **CPU).run(None, inputs)[0])


def test_looking_for_disabled_optimisers_keeps_no_session_alive():
    session = weakref.ref(create(onnx_models.convnet(), None, ["ConstantFolding"], **CPU))
    assert session() is None


@pytest.mark.parametrize("threads", [{}, {"threads": 2}, {"threads": 4}])
def test_the_standbys_threads_keep_to_the_hosts_cores(threads):
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("a thread on the only core cannot be told from one that is free")
    core = max(allowed)

    def configure(settings):
        settings.intra_op_num_threads = 3
        entry("session.intra_op_thread_affinities", f"{core + 1};{core + 1}")(settings)

    earlier = set(os.listdir("/proc/self/task"))

    def pinned():
        tasks = [int(task) for task in set(os.listdir("/proc/self/task")) - earlier]
        return sum(cores_of(task) == {core} for task in tasks)

    session = create(onnx_models.convnet(), configure, **CPU, **threads)
    session.run(None, IMAGE)
    wanted = 2 + threads.get("threads", 3) - 1
    deadline = time.monotonic() + 30  # Each thread pins itself once it has started.
    while pinned() != wanted and time.monotonic() < deadline:
        time.sleep(0.01)
    assert pinned() == wanted


def run_in_new_process(program):
    """ONNX Runtime takes some settings only from a process's first session."""
    preamble = "import os, numpy as np, onnxruntime, onnx_models\nfrom onnx_hosts import *\n"
    command = [sys.executable, "-c", preamble + program]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_standby_uses_the_environments_global_threads():
    program = """
onnxruntime.capi._pybind_state.set_global_thread_pool_sizes(3, 1)
model, shared = onnx_models.convnet(), lambda s: setattr(s, "use_per_session_threads", False)
alone, before = create(model, shared), set(os.listdir("/proc/self/task"))
ours = create(model, shared, **CPU, threads=4)
print(len(set(os.listdir("/proc/self/task")) - before) < 3, len(left_to_host(ours)))
"""
    assert run_in_new_process(program) == ["True", "0"]


def test_every_thread_of_the_standby_flushes_denormals():
    program = """
def configure(settings):
    settings.intra_op_num_threads = 3
    settings.add_session_config_entry("session.set_denormal_as_zero", "1")
b = onnx_models.Builder()
tiny = np.full((512, 512), 1e-22, np.float32)
ours = create(b.finish(b.op("MatMul", b.input(tiny.shape, name="x"), tiny)), configure, **CPU)
print(ours.run(None, {"x": tiny})[0].view(np.uint32).max(), len(left_to_host(ours)))
"""
    assert run_in_new_process(program) == ["0", "0"]


# ---- The application's own kernels and threads


def test_a_kernel_that_replaces_one_of_the_hosts(application, monkeypatch):
    monkeypatch.setenv("CUSTOM_OP", "Gelu")
    b = Builder()
    model = b.finish(b.op("Gelu", b.op("Neg", b.input([3], name="x")), domain="com.microsoft"))
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):

        def configure(settings, level=level):
            settings.graph_optimization_level = level
            settings.register_custom_ops_library(application)

        session = create(model, configure, **SIM)
        got = session.run(None, {"x": np.array([1, 2, 3], np.float32)})[0]
        np.testing.assert_equal(got, [-2, -4, -6])
        assert ("Neg" in left_to_host(session)) == (level == LEVELS.ORT_ENABLE_ALL)


def test_a_kernel_that_replaces_a_standard_op(application, monkeypatch):
    monkeypatch.setenv("CUSTOM_OP", "Neg")
    monkeypatch.setenv("CUSTOM_DOMAIN", "")
    b = Builder()
    model = b.finish(b.op("Neg", b.input([3], name="x")))
    session = create(model, lambda s: s.register_custom_ops_library(application), **SIM)
    np.testing.assert_equal(session.run(None, {"x": np.ones(3, np.float32)})[0], [2, 2, 2])


def test_a_kernel_that_replaces_what_the_hosts_optimiser_makes(application, monkeypatch):
    monkeypatch.setenv("CUSTOM_OP", "Gelu")
    b = Builder()
    x = b.input([3], name="x")
    gate = b.op("Add", b.op("Erf", b.op("Div", x, np.float32(2**0.5))), np.float32(1))
    model = b.finish(b.op("Neg", b.op("Mul", b.op("Mul", x, gate), np.float32(0.5))))
    session = create(model, lambda s: s.register_custom_ops_library(application), **SIM)
    got = session.run(None, {"x": np.array([1, 2, 3], np.float32)})[0]
    np.testing.assert_equal(got, [-2, -4, -6])


def test_an_application_that_creates_the_threads_creates_them_all(application, monkeypatch):
    monkeypatch.setenv("CUSTOM_THREADS", "1")
    started = ctypes.c_int.in_dll(library := ctypes.CDLL(application), "threads_started")
    before = started.value

    def configure(settings):
        settings.intra_op_num_threads = 3
        settings.graph_optimization_level = LEVELS.ORT_ENABLE_BASIC
        settings.register_custom_ops_library(library._name)

    session = create(onnx_models.convnet(), configure, **CPU)
    assert started.value - before == 2
    assert "creates the host's threads" in left_to_host(session)["Conv"]


# ---- Run options


def endless_model():
    """It would run for minutes: far beyond the limit on a test."""
    b = Builder()
    x = b.input(["size", "size"], name="x")
    y = b.op("Mul", x, b.constant(np.ones(1, np.float32), b.input([1], name="scale")))
    for _ in range(2000):
        y = b.op("MatMul", y, x)
    return b.finish(y)


@pytest.mark.timeout(60, method="thread")
@pytest.mark.parametrize("how", ["plainly", "in parallel", "with an adapter"])
def test_a_run_is_terminated_in_the_middle_of_a_region(how, tmp_path):
    parallel = attribute("execution_mode", onnxruntime.ExecutionMode.ORT_PARALLEL)
    session = create(endless_model(), parallel if how == "in parallel" else None, **CPU)
    run = onnxruntime.RunOptions()
    if how == "with an adapter":
        adapter = load_adapter(tmp_path, scale=np.ones(1, np.float32))
        run.add_active_adapter(adapter)
    threading.Timer(0.2, setattr, (run, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, {"x": np.eye(1500, dtype=np.float32)}, run)
    run.terminate = False
    np.testing.assert_equal(session.run(None, {"x": np.eye(2, dtype="f4")}, run)[0], np.eye(2))


@pytest.mark.parametrize("options", [SIM, OPENVINO], ids=["sim", "openvino"])
def test_terminating_a_plans_runs_is_no_fault_and_harms_no_other_run(options):
    model = onnx_models.convnet(channels=32)
    session, run = create(model, **options), onnxruntime.RunOptions()
    wanted = create(model).run(None, IMAGE)
    session.run(None, IMAGE)
    done = threading.Event()

    def flicker():
        while not done.wait(0.0002):
            run.terminate = not run.terminate

    threading.Thread(target=flicker, daemon=True).start()
    failures = []
    try:
        while len(failures) < 100:
            try:
                np.testing.assert_allclose(session.run(None, IMAGE, run), wanted, atol=1e-4)
            except onnxruntime.capi.onnxruntime_pybind11_state.Fail as error:
                failures.append(str(error))
            np.testing.assert_allclose(session.run(None, IMAGE), wanted, atol=1e-4)
    finally:
        done.set()
    assert all("terminate flag" in failure for failure in failures)
    assert faults_of(session) == set()
    assert "Conv" in ops_off_cpu(session)


def test_a_run_may_shrink_the_arena():
    model, run = onnx_models.convnet(), onnxruntime.RunOptions()
    run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    got = create(model, **CPU).run(None, IMAGE, run)
    np.testing.assert_equal(got, create(model).run(None, IMAGE))
