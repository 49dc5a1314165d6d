"""RegisterCustomOps: the one call with which any language's binding attaches Deputy."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import npu_deputy
import onnx_models
from onnx_hosts import OPENVINO, left_to_host, ops_off_cpu

MODEL = onnx_models.convnet().SerializeToString()
IMAGE = {"input_0": np.ones((1, 3, 16, 16), np.float32)}


def registered(times=1, **options):
    settings = onnxruntime.SessionOptions()
    for key, value in options.items():
        settings.add_session_config_entry(f"ep.deputy.{key}", str(value))
    for _ in range(times):
        settings.register_custom_ops_library(npu_deputy.delegate_path())
    return settings


def create(settings):
    return onnxruntime.InferenceSession(MODEL, settings, enable_fallback=False)


def test_it_attaches_with_the_entries_as_options():
    session = create(registered(**OPENVINO))
    (wanted,) = create(None).run(None, IMAGE)
    np.testing.assert_allclose(session.run(None, IMAGE)[0], wanted, atol=1e-4)
    assert "Conv" in ops_off_cpu(session)


def test_it_may_be_called_again_and_the_host_stays_silent(capfd):
    for times in (1, 3):
        session = create(registered(times, policy="cpu", exclude_ops="op:Relu"))
        assert session.get_providers().count("Deputy") == 1
        assert list(left_to_host(session)) == ["Relu"]
    assert capfd.readouterr() == ("", "")


def test_the_program_may_add_the_cpu_itself():
    settings = registered(policy="cpu")
    settings.add_provider("CPUExecutionProvider", {})
    assert not left_to_host(create(settings))


def test_a_wrong_option_fails_the_session():
    with pytest.raises(Exception, match="did you mean"):
        create(registered(polcy="cpu"))


def test_the_options_may_come_before_the_environment(build_folder, tmp_path):
    program = """
import sys
from ctypes import *
host, deputy = CDLL(sys.argv[1]), CDLL(sys.argv[2])
host.OrtGetApiBase.restype, deputy.RegisterCustomOps.restype = POINTER(c_void_p), c_void_p
base = host.OrtGetApiBase()
api = CFUNCTYPE(POINTER(c_void_p), c_uint32)(base[0])(24)
CREATE_ENV, CREATE_SESSION, CREATE_OPTIONS, RELEASE_SESSION = 3, 7, 10, 95
def call(slot, *arguments):
    return CFUNCTYPE(c_void_p, *[c_void_p] * len(arguments))(api[slot])(*arguments)
settings, env, session = c_void_p(), c_void_p(), c_void_p()
assert not call(CREATE_OPTIONS, byref(settings))
assert not deputy.RegisterCustomOps(settings, base)
assert not call(CREATE_ENV, 2, b"test", byref(env))
assert not call(CREATE_SESSION, env, b"model.onnx", settings, byref(session))
call(RELEASE_SESSION, session)
"""
    (tmp_path / "model.onnx").write_bytes(MODEL)
    host = next(build_folder.glob("lib/deputy/packages/onnxruntime/capi/libonnxruntime.so*"))
    command = [sys.executable, "-c", program, host, npu_deputy.delegate_path()]
    subprocess.run(["env", "DEPUTY_REPORT=report.json", *command], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "report.json").read_text())["nodes"]
