"""`deputy exec`: an unchanged program gets Deputy, and notices nothing else."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import venv

import pytest

import programs
from hosts import CHECKOUT

CPU = ("--policy", "cpu")
SIM = ("--backends", "sim:ideal", "--policy", "coverage", "--planning", "wait")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    programs.write_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(cli, folder):
    def run(program, *flags, python=sys.executable, **more):
        return cli("exec", *flags or CPU, "--", python, programs.write(folder, program), **more)

    return run


def lines(done):
    """Each model's line, by its name."""
    found = [line.split(": ", 2) for line in done.stderr.splitlines() if line.startswith("deputy:")]
    assert len({name for _, name, _ in found}) == len(found), done.stderr
    return {name: text for _, name, text in found}


def test_every_model_gets_deputy_a_line_and_a_report_with_its_name(run, folder):
    (folder / "elsewhere").mkdir()
    program = """
os.chdir("elsewhere")
kept = onnx("../net.onnx", providers=["CPUExecutionProvider"])
for _ in range(3):
    lite("../net.tflite")
print("done")
"""
    done = run(program, *SIM, "--report", "report-%n.json", env={"TMPDIR": str(folder)})
    assert done.stdout == "done\n"
    assert list(lines(done)) == ["net.onnx", "net.tflite"]
    assert all("nodes run on sim" in text for text in lines(done).values())
    reports = [json.loads((folder / f"report-{n}.json").read_text()) for n in (1, 2)]
    assert [report["model"]["name"] for report in reports] == ["net.onnx", "net.tflite"]
    assert not list(folder.glob("deputy-exec-*"))


def test_flags_override_the_environment_and_the_program(run):
    program = """
import npu_deputy
interpreter = lite(experimental_delegates=[npu_deputy.delegate(policy="energy")])
print(len(interpreter._delegates), npu_deputy.Session(interpreter).report().policy)
"""
    assert run(program, env={"DEPUTY_POLICY": "coverage"}).stdout == "1 cpu\n"


def test_children_of_every_kind_get_it_and_keep_their_own_stderr(run, folder):
    ways = ["fork", "forkserver", "spawn"]
    for name in [*ways, "subprocess", "inherited"]:
        shutil.copy(folder / "net.onnx", folder / f"{name}.onnx")
    program = f"""
import multiprocessing, subprocess

def keep(path):
    global kept
    kept = onnx(path)

def call(session):
    import numpy
    session.run(None, {{"input_0": numpy.ones((1, 3, 16, 16), "float32")}})

if __name__ == "__main__":
    import onnxruntime
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    jobs = [(way, keep, way + ".onnx") for way in {ways}]
    jobs.append(("fork", call, onnxruntime.InferenceSession("inherited.onnx", settings)))
    for way, target, argument in jobs:
        child = multiprocessing.get_context(way).Process(target=target, args=[argument])
        child.start()
        child.join()
        assert child.exitcode == 0
    command = [sys.executable, "-c", "import app; app.keep('subprocess.onnx')"]
    assert subprocess.run(command, stderr=subprocess.PIPE, check=True).stderr == b""
"""
    found = lines(run(program))
    assert set(found) == {f"{name}.onnx" for name in [*ways, "subprocess", "inherited"]}
    assert all("1 recent call" in text for text in found.values()), found


def test_another_environment_needs_no_deputy_and_gets_none_of_its_packages(
    run, folder, build_folder
):
    venv.create(folder / "other", symlinks=True)
    (packages,) = folder.glob("other/lib/*/site-packages")
    for name in ("numpy", "numpy.libs", "onnxruntime"):
        (packages / name).symlink_to(build_folder / "lib/deputy/packages" / name)
    program = "import importlib.util; onnx(); print(importlib.util.find_spec('openvino'))"
    done = run(program, *SIM, python=folder / "other/bin/python")
    assert done.stdout == "None\n"
    assert "nodes run on sim" in lines(done)["net.onnx"]


@pytest.mark.vendors
def test_tensorflows_own_interpreter(run):
    python = CHECKOUT / ".venv" / "rknn" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs the TensorFlow that Rockchip's toolkit brings: run tools/setup rknn")
    program = """
import tensorflow
interpreter = tensorflow.lite.Interpreter("net.tflite")
interpreter.allocate_tensors()
interpreter.invoke()
"""
    assert "nodes run on sim" in lines(run(program, *SIM, python=python))["net.tflite"]


@pytest.mark.parametrize("own", ["print('mine')", "raise RuntimeError('mine')", None])
def test_python_starts_as_it_would_have(run, folder, own):
    (folder / "site").mkdir()
    if own:
        (folder / "site" / "sitecustomize.py").write_text(own)
    program = """
print(sys.path, sorted(set(sys.modules) - {"__future__", "sitecustomize"}))
print("/site/" in getattr(sys.modules.get("sitecustomize"), "__file__", ""))
"""
    env = {"PYTHONPATH": str(folder / "site")}
    alone = programs.run(folder, program, env=os.environ | env)
    done = run(program, "--log-level", "off", env=env)
    assert (done.stdout, done.stderr) == (alone.stdout, alone.stderr)


def test_a_model_that_deputy_is_not_attached_to_has_a_line_too(run):
    program = """
import onnxruntime
settings = onnxruntime.SessionOptions()
settings.add_provider("CPUExecutionProvider", {})
onnx("net.onnx", settings)
"""
    assert lines(run(program))["net.onnx"].startswith("Deputy is not attached: the session options")


def test_it_says_so_if_it_saw_no_model(cli):
    assert "-I" in cli("exec", "--", sys.executable, "-I", "-c", "pass").stderr


def test_arguments_input_and_status_are_the_programs(cli):
    script = 'cat; printf "%s," "$@"; exit 7'
    done = cli("exec", "--", "sh", "-c", script, "sh", "--help", "--", "", input="in ", status=7)
    assert (done.stdout, done.stderr) == ("in --help,--,,", "")


def test_bad_commands(cli):
    assert "no-such-program" in cli("exec", "--", "no-such-program", status=127).stderr
    assert "Permission denied" in cli("exec", "--", "./net.onnx", status=126).stderr
    assert "deputy exec -- python" in cli("exec", "python", "app.py", status=2).stderr
    assert "COMMAND" in cli("exec", "--", status=2).stderr
    assert "did you mean --policy" in cli("exec", "--polcy", "cpu", "--", "true", status=2).stderr


def test_a_killed_program_has_its_lines_and_its_signal(run):
    done = run("kept = lite(); os.kill(os.getpid(), 9)", status=-signal.SIGKILL)
    assert list(lines(done)) == ["net.tflite"]


@pytest.fixture
def listener(build_folder, folder):
    """A program under `deputy exec` that prints each signal, and ends at SIGTERM."""
    program = """
import signal
awaited = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGTERM:
    print(int(number), flush=True)
sys.exit(3)
"""
    command = [build_folder / "bin/deputy", "exec", "--", sys.executable]
    command.append(programs.write(folder, program))
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process
        process.kill()


def test_each_signal_arrives_once(listener):
    # A real-time signal is queued, so a second copy would show.
    for send, number in [
        (os.killpg, signal.SIGRTMIN),
        (os.kill, signal.SIGRTMIN),
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGHUP),
    ]:
        send(listener.pid, number)
        assert int(listener.stdout.readline()) == number
    listener.terminate()
    assert (listener.stdout.read(), listener.wait()) == (b"", 3)


def test_the_program_does_not_outlive_a_killed_exec(listener):
    listener.kill()
    assert select.select([listener.stdout], [], [], 60)[0]
    assert listener.stdout.read() == b""
