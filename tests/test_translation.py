"""Translation between the formats, against the model as it was written, in the real engines."""

import json

import numpy as np
import pytest

import hosts
import onnx_models
import passes
import tflite_cases
import translation_cases
from tflite_models import SAME, VALID, Builder
from trials import Trial, chain

TO_TFLITE = "translate_pass", "folded_epilogues_pass", "integer_ops_pass"
# As tflite_cases has them. Some are translated with other options or shapes.
UNTRANSLATED = """
    ATAN2 BATCH_TO_SPACE_ND BITCAST BITWISE_XOR BROADCAST_ARGS BUCKETIZE COMPLEX_ABS CONV_3D
    CONV_3D_TRANSPOSE CUMSUM DYNAMIC_UPDATE_SLICE FAKE_QUANT IMAG L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION MATRIX_DIAG MATRIX_SET_DIAG MIRROR_PAD NON_MAX_SUPPRESSION_V4
    NON_MAX_SUPPRESSION_V5 ONE_HOT RANGE RANK REAL REDUCE_ALL REDUCE_ANY REDUCE_PROD
    REVERSE_SEQUENCE RFFT2D RIGHT_SHIFT SCATTER_ND SHAPE SPACE_TO_BATCH_ND SPARSE_TO_DENSE
    TOPK_V2
"""


@pytest.mark.parametrize("seed", passes.seeds(2, 40))
@pytest.mark.parametrize("name", translation_cases.CASES)
def test_onnx_becomes_tflite_and_onnx_again(name, seed):
    model = translation_cases.build(name, seed)
    there = passes.apply(model, *TO_TFLITE)
    assert there.after[4:8] == b"TFL3"
    assert there.error(seed) < 2e-5
    assert passes.apply(model, *TO_TFLITE, "translate_pass").error(seed) < 2e-5


@pytest.mark.parametrize("seed", passes.seeds(2, 20))
@pytest.mark.parametrize("name", translation_cases.QUANTIZED)
def test_quantised_onnx_becomes_int8_with_no_float_left(name, seed):
    done = passes.apply(translation_cases.build_quantized(name, seed), *TO_TFLITE)
    assert "DEQUANTIZE" not in done.ops
    assert done.ops.count("QUANTIZE") <= 3  # The ports are uint8.
    assert done.steps(seed) <= 2


@pytest.mark.parametrize("op", tflite_cases.CASES)
def test_each_tflite_op_is_translated_rightly_or_refused(op):
    model = tflite_cases.build(op, "int8" if op == "DEQUANTIZE" else "float32")
    if op in UNTRANSLATED.split():
        with pytest.raises(AssertionError, match="cannot be translated to onnx"):
            passes.apply(model, "translate_pass")
    else:
        assert passes.apply(model, "translate_pass").error() < 2e-5


@pytest.mark.parametrize("seed", passes.seeds(1, 10))
@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "float16"])
def test_tflites_quantised_forms_become_qdq(kind, seed):
    m = Builder(kind, seed)
    x = m.conv(m.input((1, 9, 8, 3)), 4, stride=1 + seed % 2, padding=[SAME, VALID][seed // 2 % 2])
    x = m.op("ADD", [x, m.depthwise(x, fused_activation_function=1)], x.shape)
    done = passes.apply(m.finish(m.dense(x, 5, per_channel=True)), "translate_pass")
    # ONNX Runtime's fused kernels saturate on x86 without VNNI.
    got = hosts.load(done.after, plain_kernels=True)
    wanted = hosts.load(done.before)
    inputs = wanted.random_inputs(seed)
    assert hosts.worst_error(got.run(inputs), wanted.run(inputs)) < 0.03


def test_layout_changes_cancel_and_epilogues_are_folded():
    b = onnx_models.Builder()
    x = b.op("Mul", b.input([1, 3, 8, 8]), np.float32(2))
    for channels in (3, 4, 4):
        lists = [translation_cases.floats(b, 4) for _ in range(4)]
        x = b.op("Relu", b.op("BatchNormalization", b.conv(x, channels, 4), *lists))
    done = passes.apply(b.finish(b.op("Concat", x, x, axis=1)), *TO_TFLITE)
    assert done.ops == ["TRANSPOSE", "MUL", *["CONV_2D"] * 3, "CONCATENATION", "TRANSPOSE"]


REFUSED = {
    "the op has no translation": lambda b, x: b.op("Atan", x),
    "no dilations": lambda b, x: b.op("MaxPool", x, kernel_shape=[2, 2], dilations=[2, 2]),
    "one of its outputs": lambda b, x: b.op("MaxPool", x, kernel_shape=[2, 2], outputs=2)[1],
    "no such padding": lambda b, x: b.op("Pad", x, np.array([0, 0, 2, 2] * 2), mode="edge"),
    "the same places": lambda b, x: b.op(
        "Resize", x, None, None, np.array([1, 2, 9, 9]), nearest_mode="ceil"
    ),
    "integers of a quantised tensor": lambda b, x: b.op(
        "Cast", b.op("QuantizeLinear", x, np.float32(0.1), np.uint8(3)), to=1
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_the_other_format_cannot_say_is_refused_with_the_reason(reason):
    b = onnx_models.Builder()
    with pytest.raises(AssertionError, match=reason):
        passes.apply(b.finish(REFUSED[reason](b, b.input([1, 2, 6, 6]))), "translate_pass")


def ops_on_cpu(trial):
    return [node["op"] for node in trial.report["nodes"] if node["target"] == "cpu"]


def only_in(name, **options):
    """A simulated NPU that takes one format, and cannot transpose TFLite's tensors."""
    return {
        "sim.formats": json.dumps([name]),
        "rules": [{"ops": ["TRANSPOSE"], "supported": False}, {"ops": ["*"], "supported": True}],
        "policy": "coverage",
        **options,
    }


@pytest.mark.parametrize("isolation", ["process", "none"])
def test_an_npu_that_takes_only_tflite_serves_an_onnx_model(isolation):
    b = onnx_models.Builder()
    x = b.op("Atan", b.op("Relu", b.conv(b.input([1, 3, 8, 8]), 3, 4)))
    model = b.finish(b.conv(b.op("Mul", x, np.float32(2)), 4, 4))
    trial = Trial(model, **only_in("tflite", isolation=isolation)).serve().call(5)
    assert ops_on_cpu(trial) == ["Atan"]
    assert "cannot be translated to tflite" in trial.reasons[trial.on_cpu()[0]]["text"]
    assert "translation" in trial.report["nodes"][0]["rewrites"]
    assert trial.counters["fallbacks"] == 0

    again = (
        Trial(model, **only_in("tflite", planning="off", isolation=isolation))
        .call()
        .settle()
        .call(3)
    )
    assert again.counters["planned_runs"] > 0


def test_an_npu_that_takes_only_onnx_serves_a_tflite_model():
    trial = Trial(chain(), **only_in("onnx")).serve().call(5)
    assert not trial.on_cpu()


def test_an_int8_npu_takes_a_qdq_model_whole():
    model = onnx_models.quantized_convnet()
    trial = Trial(model, backends="sim:edge-tpu", policy="coverage", tolerance=0.03).serve().call(5)
    assert "Conv" not in ops_on_cpu(trial)
    assert trial.counters["planned_runs"] > 0


def test_a_translated_slice_runs_in_buckets():
    trial = Trial(onnx_models.convnet(size="side"), **only_in("tflite"))
    for side in [*range(8, 20)] * 3:
        trial.call(inputs=trial.inputs(shapes=[(1, 3, side, side)])).settle()
    assert trial.counters["planned_runs"] >= 20
    assert "Conv" not in ops_on_cpu(trial)


def test_without_rewrites_nothing_is_translated():
    trial = Trial(onnx_models.convnet(), **only_in("tflite", rewrites="off")).call()
    assert "rewrites=off forbids translating" in trial.events("unusable")[0]["text"]
    assert trial.counters["planned_runs"] == 0
