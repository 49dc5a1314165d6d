"""ONNX nodes that a vendor's compiler has made: QNN's contexts on the real emulator, and SNPE's DLC
on a stand-in."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import hosts
import onnx_hosts
from bench import usage
from onnx_models import Builder

QNN = {"backends": "qnn:SM8650", "planning": "off"}
X = np.random.default_rng(0).uniform(-1, 1, (1, 3, 8, 8)).astype(np.float32)

# Qualcomm's provider alone compiles the model both ways, and says what the result answers.
COMPILE = """
import numpy as np, onnxruntime as ort, onnxruntime_qnn
ort.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
def settings():
    made = ort.SessionOptions()
    device = next(d for d in ort.get_ep_devices() if d.ep_name == "QNNExecutionProvider")
    made.add_provider_for_devices([device], {"backend_type": "htp", "soc_model": "SM8650"})
    return made
for name in ("embedded", "beside"):
    embeds = name == "embedded"
    compiler = ort.ModelCompiler(settings(), "plain.onnx", embed_compiled_data_into_model=embeds)
    compiler.compile_to_file(f"{name}.onnx")
session = ort.InferenceSession("embedded.onnx", settings(), enable_fallback=False)
np.save("y.npy", session.run(None, {"input_0": np.load("x.npy")})[0])
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """QNN has no Erf, so the model becomes two EPContext nodes, which share one context."""
    pytest.importorskip("onnxruntime_qnn")
    if platform.machine() != "x86_64":
        pytest.skip("the emulator is for x86")
    folder = tmp_path_factory.mktemp("compiled")
    b = Builder()
    x = b.op("Erf", b.conv(b.input(X.shape), 3, 4))
    onnx.save(b.finish(b.conv(x, 4, 4)), folder / "plain.onnx")
    np.save(folder / "x.npy", X)
    subprocess.run([sys.executable, "-c", COMPILE], cwd=folder, check=True, capture_output=True)
    assert (
        hosts.relative_error(answer_of(folder), hosts.load(folder / "plain.onnx").run([X])[0])
        < 0.01
    )
    return folder


def answer_of(folder):
    return np.load(folder / "y.npy")


def placement(report):
    return [(node["op"], node["target"]) for node in report["nodes"]]


def kill_workers(library):
    workers = [p for p in usage.tree()[1:] if library in Path(f"/proc/{p}/maps").read_text()]
    assert workers
    for worker in workers:
        os.kill(worker, signal.SIGKILL)


@pytest.mark.parametrize("name", ["embedded", "beside"])
def test_a_context_answers_as_it_does_in_qnn_and_outlives_its_workers(compiled, name, monkeypatch):
    monkeypatch.chdir(compiled)
    ours = hosts.load(f"{name}.onnx", QNN)
    monkeypatch.chdir("/")
    assert np.array_equal(ours.run([X])[0], answer_of(compiled))
    kill_workers("libQnnHtp")
    assert np.array_equal(ours.run([X])[0], answer_of(compiled))
    report = ours.report()
    assert placement(report) == [("EPContext", "qnn"), ("Erf", "cpu"), ("EPContext", "qnn")]
    assert report["nodes"][0]["reason"]["code"] == "no_fallback"
    assert any("EPContext failed" in event["text"] for event in report["events"])


def test_a_model_from_bytes_names_its_place_as_it_does_for_qnn(compiled):
    def name_place(settings):
        settings.add_session_config_entry("ep.context_file_path", str(compiled / "beside.onnx"))

    session = onnx_hosts.create(onnx.load(compiled / "beside.onnx"), name_place, **QNN)
    assert np.array_equal(session.run(None, {"input_0": X})[0], answer_of(compiled))


def test_the_command_line_runs_a_context(compiled, cli, tmp_path):
    files = [compiled / "beside.onnx", "--input", compiled / "x.npy", "--output", tmp_path]
    cli("run", *files, "--backends", "qnn")
    assert np.array_equal(np.load(tmp_path / "output_0.npy"), answer_of(compiled))


def test_a_new_worker_never_runs_a_context_that_has_been_replaced(compiled, tmp_path):
    folder = shutil.copytree(compiled, tmp_path / "copy")
    ours = hosts.load(folder / "beside.onnx", QNN)
    (context,) = folder.glob("beside*.bin")
    context.write_bytes(context.read_bytes())
    kill_workers("libQnnHtp")
    with pytest.raises(Exception, match="has changed since the model was loaded"):
        ours.run([X])


@pytest.mark.parametrize(("damage", "words"), [(Path.unlink, "is not beside"), (None, "qnn: ")])
def test_a_missing_or_damaged_context_is_explained(compiled, tmp_path, capfd, damage, words):
    folder = shutil.copytree(compiled, tmp_path / "copy")
    (context,) = folder.glob("beside*.bin")
    damage(context) if damage else context.write_bytes(context.read_bytes()[:1000])
    with pytest.raises(Exception, match="EPContext"):
        hosts.load(folder / "beside.onnx", QNN)
    assert words in capfd.readouterr().err


# Deputy is asked first, and Qualcomm's provider gets what it leaves.
BEFORE_QNN = """
import sys, numpy as np, npu_deputy, onnxruntime as ort, onnxruntime_qnn
ort.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
settings = ort.SessionOptions()
npu_deputy.add_to(settings, planning="off", **dict(each.split("=") for each in sys.argv[1:]))
device = next(d for d in ort.get_ep_devices() if d.ep_name == "QNNExecutionProvider")
settings.add_provider_for_devices([device], {"backend_type": "htp", "soc_model": "SM8650"})
session = ort.InferenceSession("embedded.onnx", settings, enable_fallback=False)
assert np.array_equal(session.run(None, {"input_0": np.load("x.npy")})[0], np.load("y.npy"))
assert npu_deputy.Session(session).report().counters.runs == 1
del session
"""


@pytest.mark.parametrize("is_follower_excluded", [False, True])
def test_the_applications_own_provider_keeps_all_nodes_of_a_context(
    compiled, tmp_path, is_follower_excluded
):
    follower = onnx.load(compiled / "embedded.onnx").graph.node[-1].name
    options = ["backends=qnn", f"exclude_ops=name:{follower}"] if is_follower_excluded else []
    command = [sys.executable, "-c", BEFORE_QNN, f"report={tmp_path / 'report.json'}", *options]
    done = subprocess.run(command, cwd=compiled, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert placement(report) == [("EPContext", "host"), ("Erf", "cpu"), ("EPContext", "host")]


# ---- SNPE


@pytest.fixture
def snpe(build_folder):
    return {"backends": f"sim,snpe:{build_folder / 'fixtures/snpe_provider.so'}", "planning": "off"}


def floats(name, shape=(2, 4)):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def add_dlc(b, x, outputs=1):
    """A network that triples its input."""
    return b.op("Snpe", x, name="net", outputs=outputs, domain="com.microsoft", DLC=f"{x} net:0 3")


def around_dlc(shape=(2, 4), outputs=1):
    """Only the DLC's last output is read."""
    b = Builder()
    add_dlc(b, b.op("Abs", b.input(shape)), outputs)
    model = b.finish(b.op("Neg", f"net:{outputs - 1}"))
    model.graph.value_info.extend(floats(f"net:{o}", shape) for o in range(outputs))
    return model


def check(ours, seed=0):
    (x,) = ours.random_inputs(seed)
    assert np.array_equal(ours.run([x])[0], -3 * np.abs(x))


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_dlc_runs_under_its_own_names_from_many_threads(snpe, outputs):
    ours = hosts.load(around_dlc(outputs=outputs), snpe)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: check(ours, seed), range(100)))
    assert placement(ours.report()) == [("Abs", "cpu"), ("Snpe", "snpe"), ("Neg", "cpu")]
    assert ours.report()["counters"]["runs"] == 100


def test_a_dlc_runs_where_deputy_would_otherwise_step_aside(snpe):
    for _ in range(2):
        check(hosts.load(around_dlc(), {"backends": snpe["backends"], "step_aside": True}))


def test_a_dlc_runs_in_the_applications_process_on_request(snpe):
    check(hosts.load(around_dlc(), {**snpe, "isolation": "none"}))


def test_a_dlc_runs_in_an_arm_of_an_if(snpe):
    b = Builder()
    x, which = b.input([2, 4]), b.input([], bool)
    inner = Builder()
    add_dlc(inner, x)
    arms = {
        "then_branch": helper.make_graph(inner.nodes, "then", [], [floats("net:0")]),
        "else_branch": helper.make_graph(
            [helper.make_node("Neg", [x], ["no"])], "else", [], [floats("no")]
        ),
    }
    b.opsets["com.microsoft"] = 1
    ours = hosts.load(b.finish(b.op("If", which, **arms)), snpe)
    ones = np.ones((2, 4), np.float32)
    assert [ours.run([ones, np.array(each)])[0][0, 0] for each in (True, False)] == [3, -1]


def test_a_crash_fails_calls_only_for_as_long_as_it_lasts(snpe, tmp_path):
    trigger = tmp_path / "trigger"
    ours = hosts.load(around_dlc(), {**snpe, "snpe.crash_while": trigger})
    trigger.touch()
    with pytest.raises(Exception, match="snpe failed twice on Snpe"):
        check(ours)
    trigger.unlink()
    check(ours)


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((2, 4), {"snpe.runtime": "GPU"}, "only the runtime DSP"),
        ((2, 4), {"policy": "cpu"}, "the policy is cpu"),
        (("n", 4), {}, 'gives "Abs_0:0" no fixed shape'),
    ],
)
def test_a_dlc_that_nothing_runs_is_explained(snpe, capfd, shape, options, words):
    with pytest.raises(Exception, match="Snpe"):
        hosts.load(around_dlc(shape), {**snpe, **options})
    assert words in capfd.readouterr().err
