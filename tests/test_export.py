"""`deputy export`. Each file that it writes is run here in its plain host, on other inputs."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

import flow_models
import hosts
import onnx_models
import passes
import test_signatures
import tflite_models
from tflite_models import Builder
from trials import chain

BOTH = pytest.mark.parametrize("suffix", ["tflite", "onnx"])


@pytest.fixture
def export(cli, tmp_path):
    """export(model, "onnx", "--flag", ...) gives the new model's bytes, and leaves the summary in
    `export.summary`. With a `status`, it gives the message, and checks that nothing was written."""

    def run(model, suffix, *flags, status=0):
        if hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        (tmp_path / "model").write_bytes(model)
        output = tmp_path / f"new.{suffix}"
        output.write_bytes(b"an older file")
        before = sorted(tmp_path.iterdir())
        done = cli(
            "export", tmp_path / "model", "--output", output, "--json", *flags, status=status
        )
        assert sorted(tmp_path.iterdir()) == before
        if status:
            assert output.read_bytes() == b"an older file"
            return done.stderr
        run.summary = json.loads(done.stdout)
        assert (output.read_bytes()[4:8] == b"TFL3") == (suffix == "tflite")
        if suffix == "onnx":
            onnx.checker.check_model(output, full_check=True)
        return output.read_bytes()

    return run


def names(model):
    host = hosts.load(model).host
    if hasattr(host, "get_inputs"):
        return [each.name for each in host.get_inputs() + host.get_outputs()]
    return [each["name"] for each in host.get_input_details() + host.get_output_details()]


def error(new, old, inputs=None, **more):
    """It also requires the outputs' order, shapes and types."""
    host = hosts.load(old)
    inputs = inputs or host.random_inputs(7, **more)
    return hosts.worst_error(hosts.load(new).run(inputs), host.run(inputs))


def save_samples(folder, arrays):
    folder.mkdir()
    for index, array in enumerate(arrays):
        np.save(folder / f"{index:02}.npy", array)
    return folder


# ---- Ports ----


def onnx_with_odd_ports():
    """Its ports are in no order of names or of use, and one input is not read."""
    b = onnx_models.Builder()
    table = b.input([2], np.int64, name="z")
    b.input([3], name="unread")
    image = b.conv(b.input([1, 3, 6, 5], name="t0"), 3, 4, name="b")
    picked = b.op("Gather", image, table, axis=1, name="a")
    return b.finish(picked, b.op("ArgMax", image, axis=1, name="c"), image)


def tflite_with_odd_ports():
    m = Builder()
    first, second = m.tensor((1, 6, 5, 3), name="image"), m.tensor((1, 6, 5, 4), name="an offset")
    m.graph.inputs = [second.index, first.index]
    image = m.conv(first, 4)
    return m.finish(m.op("SUB", [image, second], image.shape), image)


@BOTH
@pytest.mark.parametrize("make", [onnx_with_odd_ports, tflite_with_odd_ports])
def test_ports_keep_their_order_names_layout_and_type(export, make, suffix):
    model = make()
    new = export(model, suffix)
    inputs = [x % 4 if x.dtype.kind == "i" else x for x in hosts.load(model).random_inputs()]
    assert error(new, model, inputs) < 1e-5
    listed = export.summary["inputs"] + export.summary["outputs"]
    assert names(new) == names(model) == [port["name"] for port in listed]


@BOTH
@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "float16", "dynamic"])
def test_each_of_tflites_forms(export, kind, suffix):
    model = chain(2, kind)
    assert error(export(model, suffix), model) < 0.04


def test_a_qdq_model_becomes_int8(export):
    model = onnx_models.quantized_convnet()
    new = export(model, "tflite")
    assert error(new, model) < 0.03
    assert passes.ops_of(new).count("DEQUANTIZE") == 1


def test_tensors_without_names_get_some(export):
    m = Builder()
    y = m.op("SUB", [m.input((1, 4)), m.input((1, 4))], (1, 4))
    for tensor in m.graph.tensors:
        tensor.name = None
    model = m.finish(y)
    assert error(export(model, "onnx"), model) < 1e-6


def test_a_signature_is_kept_or_made(export):
    m = Builder()
    x = m.input((1, 8), name="serving_x:0")
    y = m.dense(x, 3)
    test_signatures.add_signature(m, "classify", {"x": x}, {"scores": y})
    new = export(m.finish(y), "tflite")
    assert names(new)[0] == "serving_x:0"
    listed = hosts.load(new).host.get_signature_list()
    assert listed == {"classify": {"inputs": ["x"], "outputs": ["scores"]}}

    host = hosts.load(export(onnx_models.convnet(), "tflite")).host
    assert host.get_signature_list()["serving_default"]["inputs"] == ["input_0"]


@BOTH
def test_one_of_several_signatures_must_be_chosen(export, suffix):
    model = test_signatures.three_signatures()
    assert "3 signatures" in export(model, suffix, status=2)
    new = hosts.load(export(model, suffix, "--signature", "mix"))
    left, right = new.random_inputs()
    wanted = hosts.load(model).host.get_signature_runner("mix")(left=left, right=right)
    assert hosts.worst_error(new.run([left, right]), [wanted["narrow"], wanted["wide"]]) < 1e-5


# ---- Shapes and control flow ----


@BOTH
def test_shape_fixes_an_open_model(export, suffix):
    model = onnx_models.attention()
    assert "--shape" in export(model, suffix, status=2)
    assert "no range" in export(model, suffix, "--shape", "1x2..9x16", status=2)
    new = export(model, suffix, "--shape", "2x5x16")
    assert hosts.load(new).inputs[0].shape == (2, 5, 16)
    assert error(new, model, shapes=[(2, 5, 16)]) < 1e-5
    assert not {"Shape", "SHAPE"} & set(passes.ops_of(new))


def test_an_initializer_that_a_call_may_override_becomes_a_constant(export):
    b = onnx_models.Builder()
    x = b.input([1, 4])
    b.input([1, 4], name=b.constant(b.weights(1, 4)))
    model = b.finish(b.op("Add", x, "constant_0"))
    assert error(export(model, "tflite"), model) < 1e-6


def test_no_value_of_an_input_is_built_in(export, tmp_path):
    m = Builder()
    model = m.finish(m.op("RESHAPE", [m.input((6,)), m.input((2,), "int32")], (2, 3)))
    np.savez(tmp_path / "in.npz", tensor_0=np.arange(6.0), tensor_1=np.int32([2, 3]))
    assert "inputs' values" in export(model, "onnx", "--input", tmp_path / "in.npz", status=1)


def test_shapes_that_depend_on_values_stay_open_in_onnx(export):
    b = onnx_models.Builder()
    found = b.op("NonZero", b.op("Greater", b.input([40]), np.float32(0.5)))
    model = b.finish(b.op("Shape", found), b.op("Mul", found, np.int64(2)))
    new = export(model, "onnx")
    for values in (np.zeros(40), np.ones(40), np.arange(40) % 2):
        assert error(new, model, [np.float32(values)]) == 0
    assert "depend on the inputs' values" in export(model, "tflite", status=1)


def test_both_arms_of_a_branch_stay_in_onnx(export):
    def arm(op):
        b = onnx_models.Builder()
        y = b.op(op, b.op("MatMul", "input_0", b.weights(512, 512)), name=op)
        return b.finish(flow_models.value(y)).graph

    b = onnx_models.Builder()
    x, flag = b.input([64, 512]), b.input([], bool)
    model = b.finish(
        b.op("Add", x, b.op("If", flag, then_branch=arm("Tanh"), else_branch=arm("Relu")))
    )
    new, (x, _) = export(model, "onnx"), hosts.load(model).random_inputs()
    assert max(error(new, model, [x, np.array(flag)]) for flag in (False, True)) < 1e-6
    assert "If" in export(model, "tflite", status=1)


# ---- Ops ----


def test_an_op_without_a_translation_is_replaced_by_its_equivalents(export):
    b = onnx_models.Builder()
    x = b.op("Pad", b.input([1, 2, 6, 6]), np.array([0, 0, 2, 2] * 2), mode="edge")
    model = b.finish(b.op("Selu", x))
    assert error(export(model, "tflite"), model) < 1e-5
    assert "activation spelt out" in export.summary["rewrites"]


def detector(least_score, count=60, most=12, **changes):
    options = {
        **{"max_detections": most, "max_classes_per_detection": 1, "num_classes": 3},
        **{"nms_score_threshold": least_score, "nms_iou_threshold": 0.3},
        **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, **changes},
    }
    m = Builder()
    anchors = m.random.uniform(0.2, 0.8, (count, 4)).astype(np.float32) * np.float32(
        [1, 1, 0.3, 0.3]
    )
    inputs = [m.input((1, count, 4)), m.input((1, count, 4)), anchors]
    shapes = [(1, most, 4), (1, most), (1, most), (1,)]
    op = "TFLite_Detection_PostProcess"
    return m.finish(*m.op(op, inputs, shapes, custom=flexbuffers.Dumps(options)))


def test_a_detectors_last_op(export):
    model = detector(least_score=0.25)
    new, old = hosts.load(export(model, "onnx")), hosts.load(model)
    boxes, scores = old.random_inputs(3)
    assert hosts.worst_error(new.run([boxes, scores]), old.run([boxes, scores])) < 1e-5

    scores = np.zeros_like(scores)
    scores[0, [4, 30], [2, 3]] = 0.25, 0.9
    got, wanted = new.run([boxes, scores]), old.run([boxes, scores])
    assert got[3] == wanted[3] == 2
    assert hosts.worst_error([x[:, :2] for x in got[:3]], [x[:, :2] for x in wanted[:3]]) < 1e-5
    assert not any(x[:, 2:].any() for x in got[:3])
    assert "fast form" in export(detector(0.25, use_regular_nms=True), "onnx", status=1)


def test_litert_rounding_is_spelt_out_where_the_budget_needs_it(export):
    m = Builder("dynamic")
    model = m.finish(m.dense(m.input((3, 64)), 32, asymmetric_quantize_inputs=True))
    assert error(export(model, "onnx"), model) > 1e-3
    assert error(export(model, "onnx", "--max-error", "0.001"), model) < 1e-3
    assert "inputs rounded as LiteRT does" in export.summary["rewrites"]


def test_unsigned_weights_mean_the_same():
    done = passes.apply(onnx_models.quantized_convnet(), "unsigned_weights_pass")
    types = {each.data_type for each in onnx.load_from_string(done.after).graph.initializer}
    assert onnx.TensorProto.INT8 not in types
    assert done.error(plain_kernels=True) == 0


def test_a_change_of_scale_in_float_is_rounded_rightly():
    m = Builder("int8")
    x = m.input((256,), scale=0.1)
    done = passes.apply(
        m.finish(m.op("QUANTIZE", [x], m.tensor(x.shape, scale=0.2345))), "rescaling_in_float_pass"
    )
    every = np.arange(-128, 128).astype(np.int8)
    assert np.array_equal(done.run(inputs=[every])[0][0], np.round(every * (0.1 / 0.2345)))


# ---- The check ----


def test_a_model_over_its_budget_is_not_written(export):
    """TFLite has no Erf, and its stand-in is within 1.5e-7."""
    b = onnx_models.Builder()
    model = b.finish(b.op("Erf", b.input([1, 64])))
    assert "too far" in export(model, "tflite", "--max-error", "1e-9", status=1)
    export(model, "tflite")


def test_real_samples_are_part_of_the_check(export, tmp_path):
    """Near zero, that stand-in's error is large beside the answer."""
    b = onnx_models.Builder()
    model = b.finish(b.op("Erf", b.input([1, 64])))
    arrays = np.random.default_rng(0).uniform(-1, 1, (9, 1, 64)).astype(np.float32)
    export(model, "tflite", "--samples", save_samples(tmp_path / "usual", arrays))
    assert (export.summary["real_samples"], export.summary["synthetic_samples"]) == (9, 0)
    faint = save_samples(tmp_path / "faint", arrays * np.float32(1e-6))
    assert "too far" in export(model, "tflite", "--samples", faint, status=1)


def test_what_cannot_be_exported_says_why(export):
    b = onnx_models.Builder()
    model = b.finish(b.op("Atan", b.input([1, 4]), name="angle"))
    assert 'Atan "angle" cannot be translated' in export(model, "tflite", status=1)
    assert "rewrites=off" in export(model, "tflite", "--rewrites", "off", status=2)
    assert ".tflite or .onnx" in export(model, "pb", status=2)
    export(b"not a model", "onnx", status=2)
    m = Builder()
    model = m.finish(m.op("RANDOM_UNIFORM", [m.constant([4])], (4,)))
    assert "keeps state" in export(model, "tflite", status=1)


def test_the_model_itself_is_never_overwritten(cli, tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(chain())
    (tmp_path / "link.tflite").symlink_to(model)
    for output in (model, tmp_path / "link.tflite"):
        assert "itself" in cli("export", model, "--output", output, status=2).stderr
    assert "--output" in cli("export", model, status=2).stderr
    assert "cannot write" in cli("export", model, "--output", "/nowhere/a.onnx", status=2).stderr
    assert model.read_bytes() == chain()
    assert "Wrote" in cli("export", model, "--output", tmp_path / "a.onnx").stdout


# ---- Backends ----


def test_a_device_gets_equivalents_of_what_it_refuses(export):
    m = Builder()
    x = m.op("HARD_SWISH", [m.conv(m.input((1, 8, 8, 4)), 4)], (1, 8, 8, 4))
    model = m.finish(m.op("SIN", [x], x.shape))
    rules = [{"ops": ["HARD_SWISH", "SIN"], "supported": False}]
    new = export(model, "tflite", "--backends", "sim:ideal", "--sim.rules", json.dumps(rules))
    assert error(new, model) < 1e-5
    assert "HARD_SWISH" not in passes.ops_of(new)
    assert [each["op"] for each in export.summary["backend"]["refused"]] == ["SIN"]


def test_cpu_gives_its_recipe(export):
    model = chain(2, "int16")
    assert error(export(model, "tflite", "--backends", "cpu"), model) < 0.01
    assert "int16 as float" in export.summary["rewrites"]
    assert error(export(model, "tflite", "--backends", "cpu", "--max-error", "1e-9"), model) == 0
    assert export.summary["rewrites"] == []


def test_a_backend_that_cannot_have_the_model_says_why(export):
    model = onnx_models.convnet()
    assert "must end in .tflite" in export(
        model, "onnx", "--backends", "sim:edge-tpu", "--sim.formats", '["tflite"]', status=2
    )
    assert "quantize=int8" in export(model, "tflite", "--backends", "sim:edge-tpu", status=1)
    assert "one backend" in export(model, "onnx", "--backends", "a=sim:ideal,b=sim:ideal", status=2)
    assert "/absent.so" in export(model, "tflite", "--backends", "delegate:/absent.so", status=1)


def vela_operators(model, folder):
    """The ops of the model that Arm's own compiler makes of this one."""
    (folder / "in.tflite").write_bytes(model)
    command = [sys.executable, "-m", "ethosu.vela", "in.tflite", "--output-dir", "."]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    compiled = tflite_models.parse((folder / "in_vela.tflite").read_bytes())
    codes = [compiled.operatorCodes[op.opcodeIndex] for op in compiled.subgraphs[0].operators]
    return [code.customCode.decode() if code.customCode else code.builtinCode for code in codes]


def test_vela_compiles_what_is_fitted_to_ethos_u(export, tmp_path):
    model = onnx_models.quantized_convnet()
    new = export(model, "tflite", "--backends", "ethos-u:u55-128")
    assert error(new, model) < 0.03
    assert {each["op"] for each in export.summary["backend"]["refused"]} <= {
        "QUANTIZE",
        "DEQUANTIZE",
        "TRANSPOSE",
    }
    compiled = vela_operators(new, tmp_path)
    assert compiled.count("ethos-u") == 1
    assert tflite_models.schema.BuiltinOperator.CONV_2D not in compiled
