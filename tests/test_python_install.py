"""install(), register() and sessions(). The first two last, so each test is a program."""

import os
import re

import pytest

import hosts
import npu_deputy
import programs
import tflite_models

INSTALL = "import npu_deputy; npu_deputy.install(policy='cpu')\n"
CHOOSING = """
import onnxruntime
AZURE, CPU = "AzureExecutionProvider", "CPUExecutionProvider"

def order(session):
    return " ".join(name.removesuffix("ExecutionProvider") for name in session.get_providers())

def policy(session):
    return npu_deputy.Session(session).report().policy
"""


@pytest.fixture
def run(tmp_path):
    programs.write_models(tmp_path)
    return lambda program, **env: programs.run(tmp_path, program, env=os.environ | env)


def apart(name):
    folder = hosts.CHECKOUT / ".venv" / f"apart-{name}"
    if not any(folder.glob("*runtime")):
        pytest.skip(f"needs an older host: run tools/setup {name}")
    return str(folder)


def test_it_reaches_early_imports_subclasses_and_positional_arguments(run):
    program = f"""
from ai_edge_litert.interpreter import Interpreter, InterpreterWithCustomOps
from onnxruntime import InferenceSession
import onnxruntime

class Mine(InferenceSession):
    def __init__(self):
        super().__init__("net.onnx", None, ["CPUExecutionProvider"], [{{}}])

before = lite()
{INSTALL}
theirs = []
kept = [Mine(), Interpreter("net.tflite", None, theirs, 2)]
kept.append(InterpreterWithCustomOps(model_path="net.tflite"))
kept.append(Interpreter(model_content=open("net.tflite", "rb").read()))
assert isinstance(kept[0], onnxruntime.InferenceSession) and type(kept[1]) is Interpreter
assert theirs == [] and npu_deputy.Session(kept[1]).report().threads == 2
assert names() == ["net.onnx", "net.tflite", "net.tflite", ""], names()
assert npu_deputy.sessions() == list(map(npu_deputy.Session, kept))
"""
    run(program)


def test_it_imports_no_host_and_reaches_children(run):
    program = f"""
if __name__ == "__main__":
    {INSTALL}
    assert not {{"numpy", "onnxruntime", "ai_edge_litert"}} & set(sys.modules)
    import subprocess
    child = "import app, npu_deputy as d; kept = app.lite(); print(d.sessions()[0].report().policy)"
    subprocess.run([sys.executable, "-c", child], check=True)
"""
    assert run(program).stdout == "cpu\n"


def test_the_programs_providers_keep_their_place_and_its_options_stay_as_they_were(run):
    program = f"""{INSTALL}{CHOOSING}
settings = onnxruntime.SessionOptions()
for chosen, wanted in [
    (None, "Deputy CPU"),
    ([CPU], "Deputy CPU"),
    ((AZURE, (CPU, {{}})), "Azure Deputy CPU"),
    ([CPU, AZURE], "Deputy CPU Azure"),
    ([AZURE, CPU, "Deputy"], "Azure Deputy CPU"),
]:
    session = onnx("net.onnx", settings, providers=chosen)
    assert (order(session), policy(session)) == (wanted, "cpu")
assert not settings.has_providers()
session.set_providers([CPU])
assert order(session) == "Deputy CPU" and npu_deputy.sessions() == [npu_deputy.Session(session)]

settings.add_provider(AZURE, {{}})
assert order(onnx("net.onnx", settings)) == order(onnx("net.onnx", settings)) == "Azure Deputy CPU"

settings = onnxruntime.SessionOptions()
settings.optimized_model_filepath = "saved.onnx"
settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
onnx("net.onnx", settings)
assert b"Deputy" not in open("saved.onnx", "rb").read()
"""
    done = run(program, DEPUTY_LOG_LEVEL="error")
    assert (done.stdout, done.stderr) == ("", "")


def test_a_release_that_takes_no_plug_in_by_name(run):
    program = f"""{INSTALL}{CHOOSING}
assert onnxruntime.__version__ == "1.24.1"
settings = onnxruntime.SessionOptions()
for chosen in (None, [CPU], [CPU], ["Deputy"]):
    session = onnx("net.onnx", settings, providers=chosen)
    assert (order(session), policy(session)) == ("Deputy CPU", "cpu")
assert order(onnx(providers=[AZURE, CPU])) == "Azure Deputy CPU"
print("beside", file=sys.stderr)
assert order(onnx("net.onnx", onnxruntime.SessionOptions(), [AZURE, CPU])) == "Azure CPU"
"""
    assert run(program, PYTHONPATH=apart("onnxruntime124")).stderr.startswith(
        "beside\ndeputy: warning: not attached to net.onnx: onnxruntime 1.24.1 cannot"
    )


def test_tflite_runtime(run):
    program = f"""{INSTALL}
from tflite_runtime.interpreter import Interpreter
interpreter = Interpreter("net.tflite")
interpreter.allocate_tensors()
interpreter.invoke()
assert npu_deputy.Session(interpreter).report().counters.runs == 1
"""
    run(program, PYTHONPATH=apart("litert214"))


def test_the_programs_delegates_come_first(run, build_folder, tmp_path):
    m = tflite_models.Builder()
    x = m.input((1, 8))
    (tmp_path / "net.tflite").write_bytes(
        m.finish(m.op("SIN", [m.op("TANH", [x], (1, 8))], (1, 8)))
    )
    program = f"""{INSTALL}
from ai_edge_litert.interpreter import load_delegate
theirs = load_delegate({str(build_folder / "lib" / "libtflite_vendor.so")!r})
interpreter = lite(experimental_delegates=[theirs])
assert interpreter._delegates[0] is theirs
print(*(n.op for n in npu_deputy.Session(interpreter).report().nodes if n.target != "host"))
"""
    assert run(program).stdout == "SIN\n"


def test_compiled_models(run):
    program = f"""{INSTALL}
from ai_edge_litert.compiled_model import CompiledModel, Environment, HardwareAccelerator
environment = Environment.create()
kept = [
    CompiledModel.from_file("net.tflite"),
    CompiledModel.from_file("net.tflite", HardwareAccelerator.CPU, environment),
    CompiledModel.from_buffer(open("net.tflite", "rb").read(), environment=environment),
    npu_deputy.compiled_model("net.tflite", policy="cpu"),
]
for model in kept:
    model.run_by_index(0, model.create_input_buffers(0), model.create_output_buffers(0))
assert [session.report().counters.runs for session in npu_deputy.sessions()] == [1] * 4
with_npu = HardwareAccelerator.CPU | HardwareAccelerator.NPU
kept.append(CompiledModel.from_file("net.tflite", with_npu))
assert names() == ["net.tflite", "net.tflite", "", "net.tflite"]
"""
    said = run(program).stderr
    assert "the program has chosen an accelerator of its own" in said
    assert "buffer requirements" not in said


def test_a_kernel_of_the_programs_is_not_replaced(run, build_folder):
    program = f"""{INSTALL}{CHOOSING}
settings = onnxruntime.SessionOptions()
settings.register_custom_ops_library({str(build_folder / "fixtures" / "onnx_custom_op.so")!r})
nodes = npu_deputy.Session(onnx("net.onnx", settings, providers=[CPU])).report().nodes
assert {{node.target for node in nodes}} == {{"host"}}
"""
    run(program, CUSTOM_OP="Neg", CUSTOM_DOMAIN="")


def test_a_model_loads_alone_if_deputy_fails_and_its_own_errors_are_the_hosts(run):
    wrong = """
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
for call in [
    lambda: onnx("absent.onnx"),
    lambda: onnx(b"junk"),
    lambda: onnx(providers=[7], enable_fallback=False),
    lambda: lite("absent.tflite"),
    lambda: Interpreter(modle_path="net.tflite"),
]:
    try:
        call()
    except Exception as error:
        print(repr(error), error.__context__)
"""
    alone, done = run(wrong), run(INSTALL + wrong)
    assert len(alone.stdout.splitlines()) >= 5
    assert (done.stdout, done.stderr) == (alone.stdout, alone.stderr)

    program = f"""{INSTALL}{CHOOSING}
os.environ["DEPUTY_CONFIG"] = "unheard_of"
settings = onnxruntime.SessionOptions()
settings.add_provider(AZURE, {{}})
kept = onnx(), onnx("net.onnx", settings), lite()
assert order(kept[0]) == "CPU" and order(kept[1]).startswith("Azure") and not names()
os.environ["DEPUTY_STRICT"] = "true"
for load in (onnx, lite):
    try:
        load()
    except Exception as error:
        print("refused", "unheard_of" in str(error))
"""
    done = run(program)
    assert done.stdout == "refused True\n" * 2
    assert (
        len(re.findall(r"^deputy: warning: not attached to net.*unheard_of", done.stderr, re.M))
        == 3
    )


def test_register_names_a_provider_and_attaches_nothing_else(run):
    program = f"""import npu_deputy{CHOOSING}
npu_deputy.register()
npu_deputy.register()
assert order(onnx()) == order(onnx(providers=[CPU])) == "CPU"
assert order(onnx(providers=["Deputy"])) == "Deputy CPU"
options = {{"policy": "cpu", "exclude_ops": ["op:Relu", "op:Gemm"]}}
for session in onnx(providers=[("Deputy", options)]), onnx("net.onnx", None, ["Deputy"], [options]):
    nodes = npu_deputy.Session(session).report().nodes
    assert policy(session) == "cpu" and "Relu" in [n.op for n in nodes if n.target == "host"]
try:
    onnx(providers=[("Deputy", {{"polcy": "cpu"}})])
except ValueError as error:
    print("policy" in str(error))
"""
    done = run(program)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_the_hosts_print_nothing_that_they_would_not_alone(run):
    program = """
import ctypes, onnxruntime

libc = ctypes.CDLL(None)
libc.fputs(b"C has used the stream.\\n", ctypes.c_void_p.in_dll(libc, "stderr"))

def settings():
    made = onnxruntime.SessionOptions()
    if OPTIONS:
        npu_deputy.add_to(made, **OPTIONS)
    return made

def delegates():
    return [npu_deputy.delegate(**OPTIONS)] if OPTIONS else []

shared = settings()
kept = [onnx("net.onnx", shared), onnx("net.onnx", shared, ["CPUExecutionProvider"])]
kept += [onnx("net.onnx", settings(), ["CPUExecutionProvider"])]
lite(experimental_delegates=delegates())
assert not OPTIONS or names() == ["net.onnx"] * 3
"""
    alone = run("OPTIONS = None" + program)
    options = {"policy": "cpu", "exclude_ops": "op:Relu,op:CONV_2D", "log_level": "off"}
    done = run(f"import npu_deputy; OPTIONS = {options}" + program)
    assert (done.stdout, done.stderr) == (alone.stdout, alone.stderr)


@pytest.mark.parametrize("name", ["net.tflite", "net.onnx"])
def test_sessions_are_those_of_the_loaded_models(name, tmp_path):
    programs.write_models(tmp_path)
    model = hosts.load(tmp_path / name, {"policy": "cpu"})
    session = npu_deputy.sessions()[-1]
    assert session == model.session
    assert session.report().model.name == name
    del model
    assert session not in npu_deputy.sessions()
    named = hosts.load(tmp_path / name, {"policy": "cpu", "model_name": "mine"})
    assert named.session.report().model.name == "mine"
