"""rknn, on Rockchip's real compiler and simulator. A board's runtime is only a stand-in."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import hosts
import onnx_models
import tflite_models

PYTHON = hosts.CHECKOUT / ".venv/rknn/bin/python"
PATIENT = {"compile_timeout_ms": "600000", "run_timeout_ms": "120000"}


@pytest.fixture
def toolkit():
    if not list(PYTHON.parent.parent.glob("lib/*/site-packages/rknn")):
        pytest.skip("needs rknn-toolkit2, which `make test-vendors` installs for Python up to 3.12")
    settings = {"backends": "rknn:rk3588", "rknn.python": str(PYTHON)}
    return {**settings, "policy": "coverage", "planning": "wait", **PATIENT}


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """pretend(package, version) makes it look installed to the backend's Python."""
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{hosts.CHECKOUT}/tests/fixtures/rknn_lite")

    def install(package, version):
        folder = tmp_path / f"{package.replace('-', '_')}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")

    return install


def run_on(options, model, error, runs=3):
    alone, ours = hosts.load(model), hosts.load(model, options)
    for seed in range(runs):
        inputs = alone.random_inputs(seed)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < error
    report = ours.report()
    assert (report["counters"]["planned_runs"], report["counters"]["fallbacks"]) == (runs, 0)
    return report


def targets(report):
    return [node["target"] for node in report["nodes"]]


def relu(kind):
    if kind == "onnx":
        b = onnx_models.Builder()
        return b.finish(b.op("Relu", b.input([1, 3, 6, 10])))
    m = tflite_models.Builder()
    return m.finish(m.op("RELU", [m.input((1, 6, 10, 3))], (1, 6, 10, 3)))


@pytest.mark.parametrize(
    ("backend", "options", "packages", "message"),
    [
        ("rknn", {}, {}, "no Rockchip board; for the simulator name a platform"),
        ("rknn:rk3399", {}, {}, 'no platform "rk3399": name one of rk3562'),
        ("rknn:rk3588", {"rknn.cores": "2"}, {}, "no option rknn.cores"),
        ("rknn:rk3588", {"rknn.run_on": "npu"}, {}, "give board or simulator"),
        ("rknn:rk3588", {}, {}, "has no rknn-toolkit2; run `pip install"),
        ("rknn:rk3588", {}, {"": "1.6.0"}, "rknn-toolkit2 1.6.0 is older than 2.3; run `pip"),
        ("rknn:rk3588", {}, {"": "2.5.0"}, "2.5.0 reads TFLite through TensorFlow, which it lacks"),
        ("rknn:rk3588", {"rknn.run_on": "board"}, {"": "2.5.0"}, "has no rknn-toolkit-lite2"),
        (
            "rknn:rk3588",
            {"rknn.run_on": "board"},
            {"": "2.5.0", "-lite": "2.3.2"},
            "rknn-toolkit-lite2 2.3.2 does not match rknn-toolkit2 2.5.0; run `pip install",
        ),
    ],
)
def test_what_is_missing_or_wrong_is_explained(pretend, backend, options, packages, message):
    for part, version in packages.items():
        pretend(f"rknn-toolkit{part}2", version)
    settings = {"backends": backend, "rknn.python": sys.executable, "planning": "wait", **options}
    model = hosts.load(relu("tflite"), settings)
    model.run(model.random_inputs())
    assert message in model.report()["backends"][1]["problem"]


def test_a_toolkit_that_cannot_be_imported_is_explained(pretend):
    pretend("rknn-toolkit2", "2.5.0")
    model = hosts.load(relu("onnx"), {"backends": "rknn:rk3588", "planning": "wait"})
    model.run(model.random_inputs())
    (node,) = model.report()["nodes"]
    assert "rknn-toolkit2 2.5.0 cannot be imported: No module" in node["targets"]["rknn"]["text"]


@pytest.fixture
def board(pretend, tmp_path, monkeypatch):
    """The options for a board on which both packages are stand-ins."""
    shutil.copytree(hosts.CHECKOUT / "tests/fixtures/rknn_toolkit", tmp_path, dirs_exist_ok=True)
    pretend("rknn-toolkit2", "2.5.0")
    pretend("rknn-toolkit-lite2", "2.5.0")
    monkeypatch.setenv("RKNN_STAND_IN_LOG", str(tmp_path / "masks"))
    settings = {"backends": "rknn:rk3588", "rknn.run_on": "board", "rknn.python": sys.executable}
    return {**settings, "policy": "coverage", "planning": "wait", "pin": "op:*=rknn", **PATIENT}


@pytest.mark.usefixtures("named_cache")
def test_lite_spoils_no_compilation_and_then_serves_without_the_toolkit(board, tmp_path):
    run_on(board, relu("onnx"), 1e-3, runs=10)
    for folder in ("rknn", "rknn_toolkit2-2.5.0.dist-info"):
        shutil.rmtree(tmp_path / folder)
    assert run_on(board, relu("onnx"), 1e-3)["counters"]["compiles"] == 0


def test_a_board_without_tensorflow_gets_tflite_in_translation(board):
    assert targets(run_on(board, relu("tflite"), 1e-3)) == ["rknn"]


@pytest.mark.usefixtures("named_cache")
@pytest.mark.parametrize(
    ("kind", "is_like_simulator"), [("float32", False), ("int8", False), ("int8", True)]
)
def test_how_a_board_takes_integers_and_gives_a_cube_is_learnt_and_stored(
    board, tmp_path, monkeypatch, kind, is_like_simulator
):
    (tmp_path / "tensorflow.py").touch()
    m = tflite_models.Builder(kind)
    model = m.finish(m.op("RELU", [m.input((1, 8, 8, 8))], (1, 8, 8, 8)))
    if kind == "int8":
        monkeypatch.setenv("RKNN_STAND_IN_ZERO", str(m.graph.tensors[0].quantization.zeroPoint[0]))
    if is_like_simulator:
        monkeypatch.setenv("RKNN_STAND_IN_LIKE_SIMULATOR", "1")
    options = {**board, "rewrites": "off"}
    assert targets(run_on(options, model, 1e-3, runs=10)) == ["rknn"]
    assert run_on(options, model, 1e-3)["counters"]["compiles"] == 0


@pytest.mark.parametrize(
    ("lacked", "fix"),
    [
        ("/usr/lib/librknnrt.so", "loads only /usr/lib/librknnrt.so; put the library there"),
        ("/proc/device-tree/compatible", "needs /proc/device-tree/compatible; in a container"),
    ],
)
def test_what_lite_cannot_find_is_named_when_the_backend_opens(board, monkeypatch, lacked, fix):
    if Path(lacked).exists():
        pytest.skip(f"this machine has {lacked}")
    monkeypatch.setenv("RKNN_STAND_IN_LACKS", lacked)
    model = hosts.load(relu("onnx"), {**board, "pin": ""})
    model.run(model.random_inputs())
    assert fix in model.report()["backends"][1]["problem"]


@pytest.mark.vendors
def test_mobilenet_runs_in_fp16_on_the_simulator(toolkit, cli, shared, tmp_path):
    model = shared / "models/onnx/mobilenet_v2_035_128_fp32.onnx"
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in toolkit.items()]
    photos, path = shared / "inputs/photos", tmp_path / "report.json"
    cli("plan", model, *flags, f"--samples={photos}", f"--report={path}", timeout=1200)
    report = json.loads(path.read_text())
    assert [(each["target"], each["source"]) for each in report["slices"]] == [
        ("rknn", "simulated")
    ]
    assert report["counters"]["planned_runs"] > 0 == report["counters"]["fallbacks"]
    (output,) = report["regions"][0]["accuracy"]["outputs"]
    assert 1e-5 < output["error"] < output["budget"] <= 0.01  # Not float32, and right.
    convolutions = [node for node in report["nodes"] if node["op"] == "Conv"]
    assert len(convolutions) == 52
    assert all(node["targets"]["rknn"]["cycles"] > 0 for node in convolutions)


@pytest.mark.vendors
def test_a_node_that_rknn_would_leave_to_the_cpu_stays_with_deputy(toolkit):
    b = onnx_models.Builder(opset=21)  # Newer than the toolkit reads.
    first = b.conv(b.input([1, 3, 6, 10]), 3, 8)
    model = b.finish(b.conv(b.op("Sin", first), 8, 32), first)
    report = run_on(toolkit, model, 0.01)
    assert targets(report) == ["rknn", "cpu", "rknn"]
    small, refused, large = (node["targets"]["rknn"] for node in report["nodes"])
    assert refused["text"] == "RKNN would run this Sin on the CPU"
    assert 0 < small["cycles"] < large["cycles"]


@pytest.mark.vendors
@pytest.mark.parametrize(("kind", "error"), [("float32", 0.01), ("int8", 0.03)])
def test_tflite_keeps_its_layout_and_its_order_of_inputs_and_outputs(toolkit, kind, error):
    m = tflite_models.Builder(kind)
    late, early = m.input((1, 8, 8, 8)), m.input((1, 8, 8, 8))  # No shape tells the layout.
    made = m.conv(early, 8)
    model = m.finish(m.op("ADD", [made, late], late.shape), made)
    assert targets(run_on(toolkit, model, error)) == ["rknn", "rknn"]


@pytest.mark.vendors
@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_a_board_has_a_target_for_each_number_of_cores(
    toolkit, pretend, named_cache, tmp_path, monkeypatch, kind
):
    pretend("rknn-toolkit-lite2", "2.5.0")
    masks = tmp_path / "masks"
    monkeypatch.setenv("RKNN_STAND_IN_LOG", str(masks))
    options = {**toolkit, "rknn.run_on": "board", "pin": "index:0=rknn/3-cores"}
    cold = run_on(options, relu(kind), 1e-3, runs=10)
    assert cold["backends"][1]["targets"] == ["rknn", "rknn/2-cores", "rknn/3-cores"]
    masks.unlink()
    warm = run_on(options, relu(kind), 1e-3)
    assert [(s["target"], s["source"]) for s in warm["slices"]] == [("rknn/3-cores", "measured")]
    assert (warm["counters"]["compiles"], set(np.loadtxt(masks, ndmin=1))) == (0, {7})


@pytest.mark.vendors
def test_it_conforms(toolkit, cli):
    flags = [f"--rknn.python={PYTHON}", "--compile-timeout-ms=600000", "--json"]
    found = json.loads(cli("conform", "rknn:rk3588", *flags, timeout=3600).stdout)
    assert sum(result["outcome"] == "right" for result in found["results"]) > 200
    assert not found["stale"]
