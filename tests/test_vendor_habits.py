"""Habits of vendors' software that the vendors' sources show, each with a stand-in that has it."""

import ctypes
import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import c_api
import hosts
import onnx_models
import tflite_models
from test_backend_kit import listing
from test_exclusive import serves
from trials import Trial

COVERAGE = {"policy": "coverage"}


def scaled(kind, factor):
    """Models with factors that are close differ by less than any budget."""
    weights = np.full(64, factor, "float32")
    if kind == "onnx":
        b = onnx_models.Builder()
        return b.finish(b.op("Mul", b.input([4, 64]), weights))
    m = tflite_models.Builder()
    return m.finish(m.op("MUL", [m.input((4, 64)), weights], (4, 64)))


def serves_both(kind, **options):
    return [
        serves(Trial(scaled(kind, f), tolerance=1e-6, **COVERAGE, **options)) for f in (1, 1.001)
    ]


def opens(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


# ---- Delegates ----


@pytest.fixture
def delegate(build_folder):
    return {"backends": f"npu=delegate:{build_folder}/lib/libtflite_vendor.so"}


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("vx", "cache_file_path", "cache"),
        ("armnn", "cached-network-filepath", "cache"),
        ("qnn-delegate", "model_token", "cache"),
        (None, "cache_file_path", "cache"),
        (None, "model_token", "cache"),
        (None, "cached-network-filepath", "cache.{slice}"),
    ],
)
def test_a_vendors_cache_has_a_file_for_each_slice(
    delegate, install_preset, tmp_path, preset, key, value
):
    if preset:
        install_preset(preset, **({"options": {}} if preset == "qnn-delegate" else {}))
    backends = {"backends": "npu=board"} if preset else delegate
    serves_both("tflite", **backends, **{f"npu.{key}": str(tmp_path / value)})
    assert [len(path.suffix) for path in tmp_path.glob("cache*")] == [33, 33]


def test_a_worker_runs_in_its_scratch_folder_and_still_finds_relative_paths(
    build_folder, tmp_path, monkeypatch
):
    (tmp_path / "lib").symlink_to(build_folder / "lib")
    (tmp_path / "opens.txt").touch()
    (tmp_path / "CpuAcc").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nowhere:lib")
    options = {"npu.opens": "opens.txt", "npu.cache_file_path": "cache", "npu.backends": "CpuAcc"}
    for library in ("lib/libtflite_vendor.so", "libtflite_vendor.so"):
        backends = f"npu=delegate:{library}"
        serves(Trial(scaled("tflite", 2), backends=backends, **COVERAGE, **options))
    for each in opens(tmp_path / "opens.txt"):
        assert Path(each["folder"]).name.startswith("deputy-scratch-")
        assert each["backends"] == "CpuAcc"
    assert list(tmp_path.glob("cache.*"))


def test_a_delegate_that_was_built_with_a_shorter_struct_serves(delegate):
    serves(Trial(scaled("tflite", 2), **delegate, **COVERAGE, npu__abi="short"))


def test_a_first_run_that_fails_is_a_failed_compilation(delegate):
    options = {**delegate, **COVERAGE, "npu.fault": "error", "npu.in": "first_run"}
    (reason,) = Trial(scaled("tflite", 2), **options).call().reasons
    assert "in its first run" in reason["text"] and "compil" in reason["text"]


@pytest.mark.parametrize(
    ("given", "device"),
    [
        ({}, ""),
        ({"Performance": "Low"}, ":0"),
        ({"Performance": "Low", "device": "pci:1"}, "pci:1"),
    ],
)
def test_an_edge_tpu_is_named_where_an_option_needs_that(
    cli, install_preset, tmp_path, given, device
):
    install_preset("edgetpu")
    flags = [f"--board.{key}={value}" for key, value in given.items()]
    cli("conform", "board", "--cases=none", f"--board.opens={tmp_path}/opens", *flags, status=None)
    assert {each["device"] for each in opens(tmp_path / "opens")} == {device}


def test_arm_nn_without_a_gpu_counts_as_a_cpu_and_follows_threads(cli, install_preset, tmp_path):
    install_preset("armnn")
    assert listing(cli, "--backends", "board")["board"]["device_kind"] == "cpu"
    options = {"backends": "board", "board.opens": str(tmp_path / "opens"), "threads": 3}
    serves(Trial(scaled("tflite", 2), **COVERAGE, **options))
    last = opens(tmp_path / "opens")[-1]
    assert (last["backends"], last["number-of-threads"]) == ("CpuAcc", "3")
    install_preset("armnn", try_first=[{"options": {"device": "mali"}, "device_kind": "gpu"}])
    assert listing(cli, "--backends", "board")["board"]["device_kind"] == "gpu"


# ---- Providers ----


@pytest.fixture
def runtime(build_folder, tmp_path, monkeypatch):
    (real,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    monkeypatch.setenv("STAND_IN_RUNTIME", str(real))
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "log"))
    monkeypatch.chdir(tmp_path)
    return {"onnxruntime_library": str(build_folder / "lib" / "libonnxruntime_stand_in.so")}


@pytest.mark.parametrize("backend", ["cann", "provider:CANN"])
def test_cann_runs_each_slices_own_weights_and_leaves_no_file(runtime, tmp_path, backend):
    serves_both("onnx", backends=backend, **runtime)
    assert not list(tmp_path.glob("*.om"))
    if backend == "cann":
        given = set((tmp_path / "log").read_text().split())
        assert given == {"dump_om_model=0", "enable_cann_subgraph=1"}


def test_a_providers_option_can_take_the_slices_key(runtime, tmp_path):
    serves_both("onnx", backends="npu=provider:CANN", npu__token="a-{slice}", **runtime)
    tokens = set((tmp_path / "log").read_text().split())
    assert len(tokens) >= 2 and {len(token) for token in tokens} == {len("token=a-") + 32}


def test_a_provider_that_compiles_in_its_first_run_misses_no_deadline(runtime, monkeypatch):
    monkeypatch.setenv("STAND_IN_COMPILE_MS", "1500")
    trial = Trial(scaled("onnx", 2), backends="cann", run_timeout_ms=1000, **COVERAGE, **runtime)
    assert serves(trial).targets == ["cann"]


def test_a_restart_of_qualcomms_dsp_is_a_reset(runtime, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime_qnn")
    monkeypatch.setenv("STAND_IN_RESTART", str(tmp_path / "restart"))
    options = {"backends": "qnn:SM8650", "spot_check_share": 0, **COVERAGE, **runtime}
    trial = serves(Trial(scaled("onnx", 2), tolerance=0.01, **options))
    (tmp_path / "restart").touch()
    assert len(trial.call().events("reset")) == 1
    assert serves(trial.settle()).counters["worker_restarts"] == 1


def test_qnn_prefers_its_own_skeletons_to_the_images(runtime, cli, tmp_path):
    qnn = pytest.importorskip("onnxruntime_qnn")
    flags = ["--cases=none", f"--onnxruntime-library={runtime['onnxruntime_library']}"]
    cli("conform", "qnn:SM8650", *flags, status=None, env={"ADSP_LIBRARY_PATH": "/dsp"})
    first, rest = (tmp_path / "log").read_text().splitlines()[-1].split("=")[1].split(";")
    assert Path(first).samefile(Path(qnn.__file__).parent) and rest == "/dsp"


def test_qnn_names_the_unversioned_library_that_it_lacks(cli, build_folder, tmp_path):
    pytest.importorskip("onnxruntime_qnn")
    (tmp_path / "libcdsprpc.so.1").symlink_to(build_folder / "lib" / "libtflite_vendor.so")
    flags = ["--qnn.backend_path=/nowhere/libQnnHtp.so"]
    done = cli("conform", "qnn:SM8650", *flags, status=1, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "link that name to libcdsprpc.so.1" in done.stderr


# ---- OpenVINO ----


def test_a_buffer_for_each_frame_is_bound_anew_at_the_same_address(tmp_path):
    package = Path(pytest.importorskip("openvino").__file__).parent
    (real,) = package.glob("libs/libopenvino_c.so*")
    source = hosts.CHECKOUT / "tests/fixtures/openvino_importer/importer.c"
    importer = tmp_path / "importer.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{package}/include", "-Wl,--no-as-needed"]
    subprocess.run(
        ["cc", *flags, source, real, f"-Wl,-rpath,{real.parent}", "-o", importer], check=True
    )
    (tmp_path / "m.tflite").write_bytes(scaled("tflite", 2))
    options = {"backends": "openvino", "openvino.library": importer, "pin": "op:*=openvino/float"}
    library = c_api.library()
    library.deputy_memory_data.restype = ctypes.POINTER(ctypes.c_float)
    with c_api.Model(tmp_path / "m.tflite", planning="wait", threads=1, **options) as model:
        for frame in range(16):
            memory = ctypes.c_void_p()
            c_api.call("memory_create", ctypes.c_size_t(4096), ctypes.byref(memory))
            x = np.ctypeslib.as_array(library.deputy_memory_data(memory), (4, 64))
            x[...] = np.random.default_rng(frame).normal(size=x.shape)
            np.testing.assert_allclose(model.run([x])[0], 2 * x, rtol=1e-6)
            library.deputy_memory_free(memory)
        counters = model.report()["counters"]
    assert (counters["planned_runs"], counters["fallbacks"]) == (16, 0)
