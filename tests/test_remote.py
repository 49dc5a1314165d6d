"""The option `remote`: whatever the server does, every call gets the right answer."""

import json
import math
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import c_api
import hosts
import onnx_models
import tflite_models
from inference_server import LENGTH, Server
from test_c_api import lookup, save

TOKEN = "s3cr3t-t0ken"
RANDOM = np.random.default_rng(1)


def double(inputs):
    return [inputs[0] * 2 + 1]


@pytest.fixture
def doubler(tmp_path):
    b = onnx_models.Builder()
    product = b.op("Mul", b.input(["rows", 4]), np.float32(2))
    return save(b.finish(b.op("Add", product, np.float32(1))), tmp_path / "doubler.onnx")


@pytest.fixture
def server():
    with Server(double) as started:
        yield started


def connect(path, url, **options):
    usual = {"backends": "cpu", "threads": 1, "remote_when": "always", "remote_timeout_ms": 60_000}
    return c_api.Model(path, remote=url, **{**usual, **options})


def remote_runs(model):
    return model.report()["counters"]["remote_runs"]


def call(model, rows=2):
    x = RANDOM.normal(size=(rows, 4)).astype(np.float32)
    np.testing.assert_allclose(model.run([x])[0], double([x])[0], atol=1e-6)


def call_until(model, condition, make_call=call):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, model.report()["events"]
        make_call(model)
        time.sleep(0.002)


def call_until_served(model, make_call=call):
    before = remote_runs(model)
    call_until(model, lambda: remote_runs(model) > before, make_call)


def call_until_event(model, text):
    call_until(model, lambda: any(text in event for event in model.events("remote")))


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_makes_the_round_trip(tmp_path, binary):
    arrays = [np.array([True, False]), np.array(-0.1), np.array([[1e-30, 1 / 3]], np.float32)]
    for name in "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64":
        arrays.append(np.array([np.iinfo(name).min, np.iinfo(name).max, 1], name))
    arrays += [np.array([0.1], np.float16), np.array([2**64 - 1], np.uint64)] if binary else []
    b = onnx_models.Builder()
    outputs = [b.op("Identity", b.input(a.shape, a.dtype)) for a in arrays]
    path = save(b.finish(*outputs), tmp_path / "identity.onnx")

    def same_again(model):
        assert [a.tobytes() for a in model.run(arrays)] == [a.tobytes() for a in arrays]

    with Server(list, binary) as server, connect(path, server.url) as model:
        call_until_served(model, same_again)
        assert (LENGTH in server.requests[-1].headers) == binary
        assert server.requests[-1].path == "/v2/models/m/infer"


def test_serves_a_quantised_tflite_model(tmp_path):
    m = tflite_models.Builder("int8")
    path = tmp_path / "conv.tflite"
    path.write_bytes(m.finish(m.conv(m.input((1, 4, 4, 2)), 3)))
    host, there = hosts.load(path), hosts.load(path)
    inputs = host.random_inputs()

    def check(model):
        assert hosts.worst_error(model.run(inputs), host.run(inputs)) == 0

    with Server(there.run) as server, connect(path, server.url) as model:
        call_until_served(model, check)


def test_follows_shapes_and_passes_over_those_that_never_recur(doubler, server):
    with connect(doubler, server.url) as model:
        for rows in range(3, 20):
            call(model, rows)
        assert not server.requests
        for rows in 1, 5:
            call_until_served(model, lambda m, rows=rows: call(m, rows))


def edited(**fields):
    return lambda h, outputs, raw: h.reply([{**outputs[0], **fields}], raw)


FAULTS = {
    "error": (lambda h, *_: h.send(b'{"error": "no GPU"}', 503), "HTTP 503: no GPU"),
    "redirect": (lambda h, *_: h.send(b"", 307, Location=h.server.url + "/moved"), "HTTP 307"),
    "page": (lambda h, *_: h.send(b"<html>Sign in</html>"), "not JSON"),
    "empty": (lambda h, *_: h.send(b""), "not JSON"),
    "deep": (lambda h, *_: h.send(b"[" * 60_000), "not JSON"),
    "hangs up": (lambda h, *_: None, "Empty reply"),
    "cut": (lambda h, *_: h.send(b"{", **{"Content-Length": 99}), "98 bytes"),
    "flood": (lambda h, *_: h.send(b" " * 1_000_000), "larger than"),
    "no outputs": (lambda h, *_: h.reply([], b""), "is missing"),
    "type": (edited(datatype="INT32"), "another type"),
    "shape": (edited(shape=[4, 2]), "another shape"),
    "few": (edited(data=[1.0] * 7), "too few"),
    "many": (edited(data=[1.0] * 9), "too many"),
    "words": (edited(data=["1"] * 8), "impossible"),
    "vast": (edited(data=[1e300] * 8), "impossible"),
    "short raw": (edited(parameters={"binary_data_size": 32}), "cut short"),
    "negative raw": (edited(parameters={"binary_data_size": -1}), "cut short"),
    "wrong raw": (edited(parameters={"binary_data_size": 0}), "wrong size"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_malformed_reply_is_answered_locally(doubler, server, name):
    fault, text = FAULTS[name]
    with connect(doubler, server.url) as model:
        call_until_served(model)
        server.fault = fault
        call_until_event(model, text)
        server.fault = None
        call_until_served(model)
    assert not any("moved" in request.path for request in server.requests)


def test_a_server_need_not_describe_itself(doubler, server):
    server.hides_metadata = True
    with connect(doubler, server.url) as model:
        call_until_served(model)


def test_a_server_may_add_dimensions_of_one(doubler, server):
    server.fault = edited(shape=[1, 2, 4, 1])
    with connect(doubler, server.url) as model:
        call_until_served(model)


def stall(handler, *_):
    handler.server.stopping.wait()


def test_a_stalled_server_costs_one_timeout_for_each_pause(doubler, server):
    with connect(doubler, server.url, remote_timeout_ms=300) as model:
        call_until_served(model)
        server.fault = stall
        asked, start = len(server.requests), time.monotonic()
        for _ in range(200):
            call(model)
        # After N timeouts, the pauses between them add up to at least 0.1 s * (2^(N-1) - 1).
        most = 1 + math.log2(1 + (time.monotonic() - start) / 0.1)
        call_until_event(model, "timed out")
        assert len(server.requests) - asked <= most + 1
        server.fault = None
        call_until_served(model)


def test_a_deadline_cuts_the_timeout_short(doubler, server):
    with connect(doubler, server.url, remote_timeout_ms=3_600_000) as model:
        call_until_served(model)
        server.fault = stall
        model.set_urgency(0, 300)
        call_until_event(model, "answered locally")
        server.fault = None
        call_until_served(model)


def test_a_server_that_returns_with_another_model_is_not_believed(doubler):
    with Server(double) as first:
        model = connect(doubler, first.url)
        call_until_served(model)
    with model:
        call_until_event(model, "onnect")
        served = remote_runs(model)
        with Server(lambda inputs: [inputs[0] * 3], port=first.server_port):
            call_until_event(model, "differs from the local one")
        assert remote_runs(model) == served


def test_the_last_resort_answers_only_what_fails_here(tmp_path):
    path = save(lookup(4), tmp_path / "lookup.onnx")
    server = Server(lambda inputs: [inputs[0].astype(np.float32)])
    with connect(path, server.url, remote_when="failure") as model:
        with server:
            assert [model.run([np.array([i])])[0] for i in range(4)] == [0, 1, 2, 3]
            assert not server.requests
            assert model.run([np.array([7])])[0] == 7
            assert "answered by the server" in model.events("last_resort")[0]
        with pytest.raises(c_api.DeputyError, match=r"out of data bounds.*nor could the server"):
            model.run([np.array([7])])


def test_faster_takes_the_server_only_while_it_is(doubler, server):
    slow_npu = {"backends": "sim:ideal", "policy": "coverage", "planning": "wait"}
    slow_npu |= {"sim.faults": "hang size=150 serving=true", "run_timeout_ms": 60_000}
    with connect(doubler, server.url, remote_when="faster", **slow_npu) as model:
        call_until_served(model)
        server.fault = lambda h, *reply: (time.sleep(1), h.reply(*reply))
        before = model.report()["counters"]["runs"]
        call_until(model, lambda: model.report()["counters"]["runs"] >= before + 3)
        assert not model.events("remote")


@pytest.mark.parametrize("change", [{"policy": "cpu"}, {"remote_when": "failure"}])
def test_a_reconfiguration_stops_requests(doubler, server, change):
    with connect(doubler, server.url) as model:
        call_until_served(model)
        model.reconfigure(**change)
        seen = len(server.requests)
        for _ in range(20):
            call(model)
        assert len(server.requests) == seen


def make_certificate(folder, name):
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    more = ["-addext", f"subjectAltName=IP:{name}", "-out", paths[0], "-keyout", paths[1]]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    return paths


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", False), ("127.0.0.2", True)])
def test_an_unverified_server_gets_nothing(doubler, tmp_path, name, trusted):
    certificate = make_certificate(tmp_path, name)
    options = {"remote_ca_file": certificate[0]} if trusted else {}
    with (
        Server(double, certificate=certificate) as server,
        connect(doubler, server.url, **options) as model,
    ):
        call_until_event(model, "certificate")
        assert not server.requests


def command_lines_below(process):
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield Path(f"/proc/{child}/cmdline").read_text()
            yield from command_lines_below(child)


def test_the_token_reaches_the_server_and_nothing_else(doubler, tmp_path, cache_home, capfd):
    certificate = make_certificate(tmp_path, "127.0.0.1")
    (tmp_path / "token").write_text("first\n")
    options = {"remote_ca_file": certificate[0], "remote_token_file": tmp_path / "token"}
    with (
        Server(double, certificate=certificate) as server,
        connect(doubler, server.url, log_level="debug", **options) as model,
    ):
        call_until_served(model)
        (tmp_path / "token").write_text(TOKEN)
        call_until_served(model)
        assert server.requests[0].headers["Authorization"] == "Bearer first"
        assert server.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
        server.fault = lambda h, *_: h.send(json.dumps({"error": str(h.headers)}).encode(), 401)
        call_until_event(model, "HTTP 401")
        seen = [json.dumps(model.report()), *command_lines_below(os.getpid())]
    seen += [path.read_text(errors="replace") for path in cache_home.rglob("*") if path.is_file()]
    assert TOKEN not in "".join([*seen, *capfd.readouterr()])


@pytest.mark.parametrize(
    ("url", "token", "text"),
    [
        ("ftp://127.0.0.1:{port}/v2/models/m", None, "not an http"),
        ("http://127.0.0.1:{port}/m", None, "/v2/models/NAME"),
        ("http://me:{token}@127.0.0.1:{port}/v2/models/m", None, "no user"),
        ("http://127.0.0.1:{port}/v2/models/m?key={token}", None, "query"),
        # The same server, under a name that Deputy does not take for this machine's.
        ("http://[::ffff:127.0.0.1]:{port}/v2/models/m", TOKEN, "in the clear"),
        ("http://127.0.0.1:{port}/v2/models/m", f"{TOKEN}\r\nHost: x", "one word"),
        ("http://127.0.0.1:{port}/v2/models/m", "", "one word"),
    ],
)
def test_bad_settings_are_refused_without_being_quoted(doubler, server, tmp_path, url, token, text):
    options = {} if token is None else {"remote_token_file": tmp_path / "token"}
    (tmp_path / "token").write_text(token or "")
    with pytest.raises(c_api.DeputyError, match=f"invalid: option remote.*{text}") as failure:
        connect(doubler, url.format(port=server.server_port, token=TOKEN), **options)
    assert TOKEN not in str(failure.value)
    assert not server.requests


def test_the_command_line_has_a_last_resort(cli, tmp_path):
    path = save(lookup(4), tmp_path / "lookup.onnx")
    np.save(tmp_path / "index.npy", np.array([7]))
    arguments = "run", path, "--input", tmp_path / "index.npy", "--output", tmp_path
    with Server(lambda inputs: [inputs[0].astype(np.float32)]) as server:
        cli(*arguments, "--backends", "cpu", "--remote", server.url)
    assert np.load(tmp_path / "output_0.npy") == 7


@pytest.fixture
def kserve_python():
    python = hosts.CHECKOUT / ".venv/kserve/bin/python"
    if not python.exists():
        pytest.skip("needs KServe, which `make test-vendors` installs")
    return python


@pytest.mark.vendors
@pytest.mark.parametrize("encoding", ["json", "binary"])
def test_a_real_server_is_stalled_and_stopped_in_mid_run(doubler, kserve_python, encoding):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    script = Path(__file__).with_name("kserve_server.py")
    process = subprocess.Popen([kserve_python, "-P", script, str(port), encoding])
    try:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        url = f"http://127.0.0.1:{port}/v2/models/m"
        with connect(doubler, url, remote_timeout_ms=1000) as model:
            call_until(model, lambda: remote_runs(model) >= 20)
            process.send_signal(signal.SIGSTOP)
            call_until_event(model, "timed out")
            process.send_signal(signal.SIGCONT)
            call_until_served(model)
            process.kill()
            call_until_event(model, "onnect")
    finally:
        process.kill()
        process.wait()
