"""`deputy doctor`, on devices that are well, broken, hanging and absent."""

import getpass
import json
import re
import socket
import subprocess
import time

import pytest

import hosts

MODELS = ["TFLite float32 model", "TFLite int8 model", "ONNX float32 model", "ONNX int8 model"]
CHECKS = ["open", "conformance", *MODELS, "second model", "crash"]
# One engine is enough for most tests, and halves their time.
NO_ONNX = ["--onnxruntime-library", "/no/such/libonnxruntime.so"]


@pytest.fixture
def doctor(cli, tmp_path):
    def run(*arguments, status=0, **env):
        done = cli("doctor", "--threads", 1, *arguments, status=status, env=env, cwd=tmp_path)
        text = (tmp_path / "deputy-doctor.json").read_text()
        assert json.loads(text)["running"] is None
        return text, done.stdout

    return run


def checks_of(text, backend):
    return {c["check"]: c for c in json.loads(text)["checks"] if c["backend"] == backend}


def outcomes(checks):
    return {name: check["outcome"] for name, check in checks.items()}


def test_a_sound_device_passes_and_nothing_of_the_users_is_touched(doctor, tmp_path):
    mine = tmp_path / "Secret Project"
    (mine / "cache").mkdir(parents=True)
    (mine / "report.json").write_text("mine")
    (mine / "board.json").write_text('{"schema": 1, "base": "ideal"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        text, printed = doctor(
            *("--backends", f"falcon=sim:{mine}/board.json"),
            *("--falcon.faults", "count while=hunter2"),
            DEPUTY_REMOTE=f"http://127.0.0.1:{server.getsockname()[1]}/v2/models/m",
            DEPUTY_REMOTE_WHEN="always",
            DEPUTY_REPORT=str(mine / "report.json"),
            DEPUTY_CACHE_DIR=str(mine / "cache"),
            DEPUTY_MODEL_NAME="secret-model",
            DEPUTY_ISOLATION="none",
            DEPUTY_POLICY="cpu",
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (mine / "report.json").read_text() == "mine" and not list((mine / "cache").iterdir())

    checks = checks_of(text, "<backend 1>")
    assert outcomes(checks) == dict.fromkeys(CHECKS, "passed")
    assert outcomes(checks_of(text, "cpu")) == dict.fromkeys(CHECKS[:-2], "passed")
    assert len(checks["conformance"]["details"]["results"]) > 300
    assert checks["crash"]["details"]["counters"]["fallbacks"] >= 1
    assert json.loads(text)["backend_options"] == ["<backend 1>.faults"]
    assert not re.search("(?i)secret|falcon|hunter2|127.0.0.1", text)
    for word in (getpass.getuser(), socket.gethostname(), str(tmp_path), str(hosts.CHECKOUT)):
        assert not re.search(rf"(?<![\w<]){re.escape(word)}(?!\w)", text)
    assert "Attach deputy-doctor.json" in printed


def test_broken_drivers_are_named_and_the_next_is_still_tried(doctor):
    text, printed = doctor(
        *NO_ONNX,
        *("--backends", "a=sim:ideal,b=sim:ideal,c=delegate:/home/someone/libgone.so,d=sim:ideal"),
        *("--a.faults", "crash in=open"),
        *("--b.faults", "hang", "--run-timeout-ms", 1500),
        *("--d.faults", "wrong op=SUB"),
        status=1,
    )
    assert "signal 11" in checks_of(text, "a")["open"]["text"]
    hanging = checks_of(text, "b")
    assert hanging["conformance"]["text"].startswith("3 hung, and then it was given up")
    assert {hanging[name]["text"] for name in CHECKS[2:]} == {"the driver keeps hanging"}
    assert "cannot load <path>/libgone.so" in checks_of(text, "c")["open"]["text"]
    wrong = checks_of(text, "d")
    assert [wrong[name]["outcome"] for name in CHECKS[1:]] == [
        *("failed", "passed", "passed", "skipped", "skipped", "failed", "passed")
    ]
    assert wrong["second model"]["text"].startswith("cpu answered for SUB")
    assert "FAILED" in printed and "someone" not in text


def test_a_board_without_devices_or_engines_gets_the_reasons(doctor):
    text, printed = doctor(
        *NO_ONNX, "--litert-library", "/no/such/libLiteRt.so", "--backends", "cpu", status=1
    )
    assert "cannot load <path>/lib" in checks_of(text, "cpu")["open"]["text"]
    found = json.loads(text)
    reasons = {backend["name"]: backend.get("problem") for backend in found["backends"]}
    assert "libneuron_adapter.so" in reasons["neuron"]
    assert found["system"]["cores"] >= 1 and found["system"]["kernel"]["version"]
    assert "No device besides cpu was tried" in printed


def test_the_file_says_what_was_running_when_the_board_stopped(build_folder, tmp_path):
    path = tmp_path / "doctor.json"
    hanging = ["--backends", "sim", "--sim.faults", "hang in=open", "--output", path]
    with subprocess.Popen([build_folder / "bin" / "deputy", "doctor", *hanging]) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert json.loads(path.read_text())["running"] == "finding the devices"


def test_it_refuses_a_server_and_a_file_that_cannot_be_written(cli, tmp_path):
    done = cli(
        "doctor", "--backends", "remote:http://127.0.0.1:1/v2/models/m", status=2, cwd=tmp_path
    )
    assert "sends nothing anywhere" in done.stderr
    assert "cannot write" in cli("doctor", "--output", tmp_path / "no" / "file", status=2).stderr


@pytest.mark.slow
def test_a_device_that_stays_down_after_a_crash_fails_that_check(doctor, tmp_path):
    """Its last instance that opens is the one that the crash check kills."""
    arguments = [*NO_ONNX, "--backends", "sim:ideal", "--compile-timeout-ms", 10000]
    doctor(*arguments, "--sim.faults", f"count in=open serving=true counter={tmp_path}/sound")
    opens = (tmp_path / "sound").stat().st_size
    fault = f"error in=open serving=true call={opens}- counter={tmp_path}/wedged"
    text, _ = doctor(*arguments, "--sim.faults", fault, status=1)
    assert "the device did not come back" in checks_of(text, "sim")["crash"]["text"]
