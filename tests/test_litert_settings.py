"""Each of the host's settings is honoured by the standby, or else the nodes stay with the host."""

import ctypes
import itertools
import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, load_delegate
from ai_edge_litert.options import CpuKernelMode

import hosts
import npu_deputy
import tflite_old_host
from tflite_hosts import (
    NO_XNNPACK,
    REFERENCE,
    Compiled,
    Interpreted,
    Meddler,
    cpu_version,
    targets,
)
from tflite_models import Builder

CPU = {"policy": "cpu"}
SIM = {"backends": "sim:generic", "policy": "coverage", "planning": "wait"}
IMAGE = (1, 6, 6, 4)
INPUT = np.random.default_rng(0).normal(size=IMAGE).astype("float32")


def small_model(kind="float32"):
    m = Builder(kind)
    x = m.op("TANH", [m.conv(m.input(IMAGE), 4)], IMAGE)
    return m.finish(m.conv(x, 4))


def kernels_differ_on():
    """A model, and its answers on XNNPACK and on the built-in kernels, which quantise its
    activations differently."""
    model = small_model("dynamic")
    xnnpack, builtin = (Interpreted(model, **each).run([INPUT]) for each in ({}, NO_XNNPACK))
    assert hosts.worst_error(xnnpack, builtin) > 0
    return model, xnnpack, builtin


def reasons(report):
    return {node["reason"]["text"] for node in report["nodes"] if node["target"] == "host"}


def assert_all_stay(report, words):
    assert set(targets(report)) == {"host"}
    assert all(words in text for text in reasons(report))


def test_the_option_chooses_the_kernels():
    model, xnnpack, builtin = kernels_differ_on()
    for value, wanted in [("xnnpack", xnnpack), ("builtin", builtin)]:
        ours = Interpreted(model, {**CPU, "cpu.kernels": value})
        assert hosts.worst_error(ours.run([INPUT]), wanted) == 0
        assert set(targets(ours.report())) == {"cpu"}


def test_a_wrong_choice_of_kernels_is_named(cli, tmp_path):
    with pytest.raises(ValueError, match=r"cpu\.kernels must be xnnpack or builtin"):
        npu_deputy.delegate(**{"cpu.kernels": "ruy"})
    path = tmp_path / "model.tflite"
    path.write_bytes(small_model())
    done = cli("run", path, "--cpu.kernels", "ruy", status=None)
    assert done.returncode != 0
    assert "xnnpack or builtin" in done.stderr


def test_each_choice_of_kernels_has_its_own_plan_and_the_other_as_its_noise_floor(tmp_path):
    model, _, _ = kernels_differ_on()
    found = []
    for value in ["xnnpack", "builtin", "builtin", "xnnpack"]:
        # The floor is measured only for a plan that comes near its limit.
        near = {"backends": "sim:ideal", "sim.faults": "scale size=0.004", "max_error": 0.005}
        options = {**SIM, **near, "cpu.kernels": value, "cache_dir": tmp_path}
        ours = Interpreted(model, options)
        ours.run([INPUT])
        report = ours.report()
        (plan,) = report["regions"]
        assert ("built-in kernels" in cpu_version(report)) == (value == "builtin")
        assert plan["accuracy"]["outputs"][0]["floor"] > 0
        found.append(plan["origin"])
    assert found == ["tuned", "tuned", "cache", "cache"]


def test_an_interpreter_without_xnnpack_gets_a_standby_without_it():
    model, xnnpack, builtin = kernels_differ_on()
    ours = Interpreted(model, CPU, **NO_XNNPACK)
    assert hosts.worst_error(ours.run([INPUT]), builtin) == 0
    assert set(targets(ours.report())) == {"cpu"}
    overridden = Interpreted(model, {**CPU, "cpu.kernels": "xnnpack"}, **NO_XNNPACK)
    assert hosts.worst_error(overridden.run([INPUT]), xnnpack) == 0


def test_reference_kernels_stay_with_the_host():
    ours, alone = (Interpreted(small_model(), each, **REFERENCE) for each in (CPU, None))
    assert hosts.worst_error(ours.run([INPUT]), alone.run([INPUT])) == 0
    assert_all_stay(ours.report(), "reference kernels")


@pytest.mark.parametrize("by_path", [False, True])
def test_preserved_tensors_can_all_be_read(by_path):
    settings = {"experimental_preserve_all_tensors": True, **NO_XNNPACK}
    alone = Interpreted(small_model("float16"), **settings)
    if by_path:
        settings["before"] = [load_delegate(npu_deputy.delegate_path(), CPU)]
    ours = Interpreted(small_model("float16"), None if by_path else CPU, **settings)
    for each in (ours, alone):
        each.run([INPUT])
    for detail in alone.host.get_tensor_details()[:12]:
        got, wanted = (each.host.get_tensor(detail["index"]) for each in (ours, alone))
        assert np.array_equal(got, wanted), detail["name"]
    assert_all_stay(ours.report(), "preserve_all_tensors")


def test_the_old_host_preserves_tensors_too(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(small_model())
    ours, alone = tflite_old_host.call("preserve", model=path, tensor=3)
    assert ours == alone
    assert any(alone)


@pytest.mark.parametrize(
    "setting",
    [
        "disable_delegate_clustering",
        "default_delegate_latest_features",
        "compress_quantization_zero_points",
        "disable_delegate_node_fusion",
        "force_delegate_node_profiling",
    ],
)
@pytest.mark.parametrize("kind", ["float16", "int8"])
def test_other_interpreter_options(setting, kind):
    settings = {f"experimental_{setting}": True}
    ours, alone = (Interpreted(small_model(kind), each, **settings) for each in (CPU, None))
    inputs = alone.random_inputs()
    assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) == 0
    if setting == "disable_delegate_node_fusion":
        assert_all_stay(ours.report(), setting)
    elif setting != "default_delegate_latest_features":  # There XNNPACK has the first choice.
        assert set(targets(ours.report())) == {"cpu"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kernel_mode": CpuKernelMode.XNNPACK, "num_threads": 2}, None),
        ({"kernel_mode": CpuKernelMode.BUILTIN}, None),
        ({"kernel_mode": CpuKernelMode.REFERENCE}, "reference kernels"),
        ({"xnnpack_flags": 0x23}, None),
        ({"xnnpack_flags": 0x803}, "XNNPACK flags"),
    ],
)
def test_a_compiled_models_cpu_options(settings, words):
    model = small_model("dynamic")
    ours, alone = (Compiled(model, each, **settings) for each in (CPU, None))
    assert hosts.worst_error(ours.run([INPUT]), alone.run([INPUT])) == 0
    if words:
        assert_all_stay(ours.report(), words)
    else:
        assert set(targets(ours.report())) == {"cpu"}


def pointer_at(address):
    return ctypes.c_void_p.from_address(address)


def test_a_kernel_that_replaces_a_builtin_op_stays_with_the_host():
    @Meddler.PREPARE
    def fill_with_sevens(context, node):
        index = ctypes.c_int.from_address(pointer_at(node + 8).value + 4).value
        tensor = pointer_at(context + 16).value + 112 * index
        (ctypes.c_float * INPUT.size).from_address(pointer_at(tensor + 8).value)[:] = [
            7
        ] * INPUT.size
        return 0

    def replace_tanh(context):
        node, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        get_node = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)
        get_node(pointer_at(context + 56).value)(context, 1, *map(ctypes.byref, (node, kernel)))
        pointer_at(kernel.value + 24).value = ctypes.cast(fill_with_sevens, ctypes.c_void_p).value

    settings = {"before": [Meddler(replace_tanh)], **NO_XNNPACK}
    ours, alone = (Interpreted(small_model(), each, **settings) for each in (CPU, None))
    wanted = alone.run([INPUT])
    assert hosts.worst_error(wanted, Interpreted(small_model()).run([INPUT])) > 1
    assert hosts.worst_error(ours.run([INPUT]), wanted) == 0
    assert targets(ours.report()) == ["cpu", "host", "cpu"]
    assert "kernel of its own" in reasons(ours.report()).pop()


@pytest.mark.parametrize(("options", "wanted"), [({}, [1, 2, 1]), ({"threads": 1}, [1, 1, 1])])
def test_a_later_change_of_threads_is_followed(options, wanted):
    ours, alone = Interpreted(small_model(), {**SIM, **options}), Interpreted(small_model())
    found = []
    for threads in (1, 2, 1):
        ours.host._interpreter.SetNumThreads(threads)
        assert hosts.worst_error(ours.run([INPUT]), alone.run([INPUT])) < 5e-3
        found.append(ours.report()["threads"])
    assert found == wanted


@pytest.mark.parametrize("place", ["before", "after"])
def test_another_delegate_shares_the_model(build_folder, place):
    m = Builder()
    model = m.finish(m.op("TANH", [m.op("NEG", [m.input(IMAGE)], IMAGE)], IMAGE))
    vendor = load_delegate(str(build_folder / "lib" / "libtflite_vendor.so"))
    options = CPU if place == "before" else {**CPU, "exclude_ops": "op:TANH"}
    ours = Interpreted(model, options, **{place: [vendor]})
    for x in (INPUT, INPUT[0, :3], INPUT):
        assert hosts.worst_error(ours.run([x]), [np.tanh(-x)]) < 1e-5
    assert targets(ours.report()) == ["cpu", "host"]


def test_each_signature_runs_its_own_subgraph():
    m = Builder()
    m.model.signatureDefs = []
    for graph, op in [(m, "NEG"), (m.subgraph(), "ABS")]:
        x = graph.input((4,))
        y = graph.op(op, [x], (4,))
        graph.outputs(y)
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = op, graph.number
        signature.inputs, signature.outputs = [schema.TensorMapT()], [schema.TensorMapT()]
        for entry, tensor, name in [(signature.inputs[0], x, "x"), (signature.outputs[0], y, "y")]:
            entry.name, entry.tensorIndex = name, tensor.index
        m.model.signatureDefs.append(signature)
    ours = Interpreted(m.finish(y), CPU)
    for x in (INPUT[0, 0, 0], INPUT[0]):
        assert np.array_equal(ours.host.get_signature_runner("NEG")(x=x)["y"], -x)
        assert np.array_equal(ours.host.get_signature_runner("ABS")(x=x)["y"], abs(x))
    assert targets(ours.report()) == ["cpu", "cpu"]


@pytest.mark.parametrize("options", [CPU, SIM])
def test_weights_that_the_program_overwrites_are_used(options, tmp_path):
    m = Builder()
    values = m.random.normal(size=(128, 256)).astype("float32")
    weights, bias = m.constant(values), m.constant(np.zeros(128, "float32"))
    y = m.op("FULLY_CONNECTED", [m.input((1, 256)), weights, bias], (1, 128))
    ours = Interpreted(m.finish(y), {**options, "cache_dir": tmp_path})
    x, offsets = np.ones((1, 256), "float32"), np.zeros(128, "float32")

    def check():
        for _ in range(12):
            assert hosts.worst_error(ours.run([x]), [x @ values.T + offsets]) < 5e-3
        assert targets(ours.report()) == ["cpu" if options is CPU else "sim/fp16"]

    values[0, 0] = 1000  # Before the first call, even one value is seen.
    ours.host.set_tensor(weights.index, values)
    check()
    values = -values
    ours.host.set_tensor(weights.index, values)
    check()
    offsets[5] = 1000
    ours.host.set_tensor(bias.index, offsets)
    check()


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("host", "source"),
    [
        *itertools.product(["interpreter", "compiled model"], ["file", "memfd", "buffer"]),
        ("command", "file"),
        ("command", "memfd"),
    ],
)
def test_only_weights_from_a_file_reach_the_cache(cli, cache_home, tmp_path, host, source):
    m = Builder()
    y = m.dense(m.input((1, 512)), 512)
    # The host copies 64-bit constants out of the file unless they are aligned, and these are not.
    paddings = [np.array([[0, 0], [0, count]], "int64") for count in (1, 2, 3)]
    for padding in paddings:
        m.constant(np.zeros(1, "int32"))
        y = m.op("PAD", [y, padding], (1, y.shape[1] + padding[1, 1]))
    model = m.finish(y)
    assert any(model.index(padding.tobytes()) % 8 for padding in paddings)
    path = tmp_path / "model.tflite"
    path.write_bytes(model)
    options = {**SIM, "backends": "openvino"}
    with open(os.memfd_create("model"), "wb") as memory:
        memory.write(model)
        memory.flush()
        given = {"file": path, "memfd": f"/proc/self/fd/{memory.fileno()}", "buffer": model}[source]
        if host == "interpreter":
            key = "model_content" if source == "buffer" else "model_path"
            ours = Interpreter(
                **{key: given}, experimental_delegates=[npu_deputy.delegate(**options)]
            )
            ours.allocate_tensors()
            ours.set_tensor(0, np.ones((1, 512), "float32"))
            ours.invoke()
        elif host == "compiled model":
            ours = npu_deputy.compiled_model(given, **options)
            ours.run_by_index(0, ours.create_input_buffers(0), ours.create_output_buffers(0))
        else:
            flags = [word for key, value in options.items() for word in (f"--{key}", value)]
            cli("plan", given, *flags, pass_fds=[memory.fileno()])
    assert stored_bytes(cache_home) > 0
    assert (stored_bytes(cache_home) > len(model) / 4) == (source == "file")
