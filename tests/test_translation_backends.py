"""Each backend that takes only one format, with a model of the other."""

import json

import numpy as np
import pytest

import onnx_models
import test_backend_kit
import test_neural
from small_models import chain
from tflite_models import Builder
from trials import Trial
from trials import chain as tflite_convnet

compiling_preset = test_backend_kit.compiling_preset
log = test_neural.log


def served_by(model, backend, tolerance=1e-4, **options):
    """The backend of each node, once a plan has answered calls rightly."""
    trial = Trial(model, backends=backend, policy="coverage", tolerance=tolerance, **options)
    trial.call(3).settle().call(3)
    assert trial.counters["planned_runs"] > 0 and trial.counters["fallbacks"] == 0
    moved = [node for node in trial.report["nodes"] if node["target"] != "cpu"]
    assert all("translation" in node["rewrites"] for node in moved)
    return [target.split("/")[0] for target in trial.targets]


def test_vx_takes_onnx(install_preset):
    install_preset("vx")
    assert served_by(chain("onnx", ("ADD", "TANH", "RELU", "MUL")), "board") == ["board"] * 4


@pytest.mark.usefixtures("compiling_preset")
def test_edgetpu_takes_onnx():
    b = onnx_models.Builder()
    model = b.finish(b.op("Sin", b.op("Add", b.input([1, 64]), np.float32([2]))))
    assert served_by(model, "board") == ["board", "cpu"]


@pytest.mark.parametrize("make", [onnx_models.convnet, onnx_models.quantized_convnet])
def test_neuron_takes_onnx(make):
    library = {"neuron.library": test_neural.library("neuron")}
    assert set(served_by(make(), "neuron", 0.03, **library)) == {"neuron"}


@pytest.mark.vendors
@pytest.mark.usefixtures("lavapipe")
def test_gpu_takes_onnx():
    assert set(served_by(onnx_models.convnet(), "gpu", 0.01)) == {"gpu"}


@pytest.mark.vendors
@pytest.mark.parametrize(
    ("kind", "tolerance"), [("float32", 0.01), ("uint8", 0.03), ("int8", 0.03)]
)
def test_qnn_takes_tflite(kind, tolerance):
    pytest.importorskip("onnxruntime_qnn")
    m = Builder(kind)
    x = m.conv(m.conv(m.input((1, 6, 6, 3)), 4), 4)
    model = m.finish(m.dense(m.op("RESHAPE", [x, [1, 144]], (1, 144)), 32))
    assert set(served_by(model, "qnn:SM8650", tolerance)) == {"qnn"}


@pytest.mark.vendors
def test_a_provider_takes_tflite():
    package = pytest.importorskip("onnxruntime_qnn")
    options = {"provider.backend_path": package.get_qnn_htp_path()}
    targets = served_by(
        tflite_convnet(4), f"provider:{package.get_library_path()}", 0.01, **options
    )
    assert set(targets) == {"provider"}


def test_a_provider_is_asked_about_a_tflite_model():
    report = Trial(tflite_convnet(), backends="provider:Azure", policy="coverage").call().report
    assert "leaves it to the CPU" in json.dumps(report["nodes"][0]["reason"])


@pytest.mark.slow
def test_ethos_u_takes_onnx(cli, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(
        onnx_models.quantized_convnet().SerializeToString()
    )
    flags = ["--backends=ethos-u:u55-128", "--policy=coverage", "--json"]
    nodes = json.loads(cli("plan", path, *flags).stdout)["nodes"]
    layers = [node for node in nodes if node["op"] == "Conv"]
    assert {node["target"] for node in layers} == {"ethos-u"}
    assert all("translation" in node["rewrites"] for node in layers)
