"""`deputy export --quantize int8`. Each file is judged in its plain host, on unseen inputs."""

import numpy as np
import pytest

import hosts
import onnx_models
import passes
import test_export
import tflite_models
from test_export import BOTH, chain, error, names, vela_operators
from test_quantize import convnet, with_a_sensitive_layer, write_samples

export = test_export.export
TYPES = tflite_models.schema.TensorType


@pytest.fixture
def quantize(export, tmp_path):
    def run(model, suffix, *flags, count=12, make=None, status=0):
        samples = write_samples(tmp_path / "samples", model, count, make)
        flags = ("--quantize", "int8", "--samples", samples, *flags)
        return export(model, suffix, *flags, status=status)

    return run


@BOTH
@pytest.mark.parametrize("written_as", ["tflite", "onnx"])
def test_every_layer_is_in_int8_and_the_ports_stay_float(export, quantize, written_as, suffix):
    model = convnet(written_as)
    new = quantize(model, suffix)
    assert 1e-4 < error(new, model) < 0.1
    assert names(new) == names(model)
    assert export.summary["quantization"] == {
        "calibration_samples": 8,
        "int8_layers": 5,
        "float_layers": [],
    }
    assert (export.summary["real_samples"], export.summary["synthetic_samples"]) == (4, 0)
    if suffix == "tflite":
        tensors = tflite_models.parse(new).subgraphs[0].tensors
        assert sum(each.type == TYPES.FLOAT32 for each in tensors) == 2
    else:
        assert passes.ops_of(new).count("QuantizeLinear") > 5


@BOTH
def test_a_sensitive_layer_stays_in_float(export, quantize, suffix):
    model = with_a_sensitive_layer()
    assert error(quantize(model, suffix, count=24), model) < 0.141
    assert "deaf" in export.summary["quantization"]["float_layers"]
    assert export.summary["quantization"]["int8_layers"] >= 3


@pytest.mark.parametrize(
    ("written_as", "op", "suffix"),
    [("onnx", "Gemm", "tflite"), ("tflite", "FULLY_CONNECTED", "onnx")],
)
def test_a_pin_keeps_a_layer_in_float(export, quantize, written_as, op, suffix):
    model = convnet(written_as)
    quantize(model, suffix, "--pin", f"op:{op}=cpu")
    assert export.summary["quantization"]["int8_layers"] == 4
    (name,) = export.summary["quantization"]["float_layers"]
    assert name == names(model)[-1].removesuffix(":0")


@BOTH
def test_cpu_gets_its_own_scheme(quantize, suffix):
    model = convnet("onnx")
    assert 1e-4 < error(quantize(model, suffix, "--backends", "cpu"), model) < 0.1


def test_a_budget_that_int8_cannot_keep_writes_nothing(quantize):
    assert "too far" in quantize(convnet("onnx"), "tflite", "--max-error", "0.0001", status=1)


def test_samples_that_cannot_calibrate_are_refused(export, quantize):
    model = convnet("onnx")
    assert "needs `samples`" in export(model, "tflite", "--quantize", "int8", status=2)
    assert "too few" in quantize(model, "tflite", count=7, status=2)
    frame = hosts.load(model).random_inputs()[0]
    assert "too alike" in quantize(model, "tflite", make=lambda n: frame + n / 1e4, status=2)


def test_only_samples_that_gave_no_range_judge(quantize):
    """Those are every third, and these go far beyond the others' ranges."""
    host = hosts.load(model := convnet("onnx"))

    def make(n):
        return host.random_inputs(n)[0] * np.float32(30 if n % 3 == 1 else 1)

    assert "too far" in quantize(model, "tflite", make=make, status=1)


def test_a_model_with_nothing_to_quantise(export, quantize):
    b = onnx_models.Builder()
    assert "no convolution" in quantize(b.finish(b.op("Sin", b.input([1, 64]))), "onnx", status=1)
    model = chain(2, "int8")
    assert error(export(model, "onnx", "--quantize", "int8"), model) < 0.04
    assert export.summary["quantization"] is None


def test_labels_can_forbid_what_the_budget_allows(export, quantize, tmp_path):
    """Two classes differ by far less than a step of int8, in the last layer alone."""
    b = onnx_models.Builder()
    x = b.op("MatMul", b.input([1, 16]), b.weights(16, 16))
    weights = np.zeros((16, 10), "float32")
    weights[0, 3] = 1e-4
    bias = np.float32([0, 0, 5, 5, 0, 0, 0, 0, 0, 0])
    model = b.finish(b.op("Gemm", x, weights, bias, name="last"))
    host = hosts.load(model)
    samples = [host.random_inputs(n)[0] * 2 - 1 for n in range(24)]
    classes = [host.run([each])[0].argmax() for each in samples]
    assert set(classes) == {2, 3}
    (truth := tmp_path / "truth.tsv").write_text(
        "".join(f"{n:02}.npy\t{each}\n" for n, each in enumerate(classes))
    )
    given = {"count": 24, "make": samples.__getitem__}
    quantize(model, "tflite", **given)
    assert export.summary["quantization"]["float_layers"] == []
    new = quantize(model, "tflite", "--truth", truth, "--max-accuracy-drop", "0.1", **given)
    assert export.summary["quantization"]["float_layers"] == ["last"]
    right = np.mean(np.equal([hosts.load(new).run([x])[0].argmax() for x in samples], classes))
    assert export.summary["truth"]["exported"] == pytest.approx(right)
    assert right >= 0.9


@pytest.mark.slow
def test_vela_compiles_a_float_onnx_model_as_one_op(quantize, tmp_path):
    model = convnet("onnx")
    new = quantize(model, "tflite", "--backends", "ethos-u:u55-128")
    assert error(new, model) < 0.1
    compiled = vela_operators(new, tmp_path)
    assert compiled.count("ethos-u") == 1
    assert tflite_models.schema.BuiltinOperator.CONV_2D not in compiled
