"""Small Python programs that know nothing of Deputy, and ways to run them."""

import subprocess
import sys

import onnx_models
import tflite_models

# Each program begins with these two functions, which load and run a model and return its host.
PREAMBLE = """
import os, sys

def onnx(*arguments, **named):
    import numpy, onnxruntime
    session = onnxruntime.InferenceSession(*arguments or ["net.onnx"], **named)
    session.run(None, {"input_0": numpy.ones((1, 3, 16, 16), "float32")})
    return session

def lite(path="net.tflite", **named):
    from ai_edge_litert.interpreter import Interpreter
    interpreter = Interpreter(path, **named)
    interpreter.allocate_tensors()
    interpreter.invoke()
    return interpreter

def names():
    import npu_deputy
    return [session.report().model.name for session in npu_deputy.sessions()]
"""


def write_models(folder):
    m = tflite_models.Builder()
    (folder / "net.tflite").write_bytes(m.finish(m.dense(m.conv(m.input((1, 8, 8, 4)), 4), 5)))
    (folder / "net.onnx").write_bytes(onnx_models.convnet(layers=1).SerializeToString())


def write(folder, program):
    (folder / "app.py").write_text(PREAMBLE + program)
    return folder / "app.py"


def run(folder, program, **more):
    command = [sys.executable, write(folder, program)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **more)
    assert done.returncode == 0, done.stderr
    return done
