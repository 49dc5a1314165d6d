"""Calls a function of this file under tflite-runtime 2.14, which needs a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

PACKAGES = Path(__file__).resolve().parent.parent / ".venv" / "apart-litert214"


def call(function, **arguments):
    import pytest

    if not (PACKAGES / "tflite_runtime").is_dir():
        pytest.skip("needs tflite-runtime 2.14, which `make test` installs up to Python 3.11")
    done = subprocess.run(
        [sys.executable, __file__, function, json.dumps(arguments, default=str)],
        env={**os.environ, "PYTHONPATH": str(PACKAGES)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _interpreter(model, library=None, **options):
    from tflite_runtime.interpreter import Interpreter, load_delegate

    delegates = [load_delegate(library, options)] if library else []
    return Interpreter(model, experimental_delegates=delegates)


def rewrite(library, models):
    """Writes MODEL.out for each model that this host can load."""
    for model in models:
        try:
            _interpreter(model, library, path=model + ".out")
        except ValueError as error:
            assert "Didn't find op" in str(error), error


def run(library, model, calls, report):
    """Each call is an .npz of inputs, which is replaced by one of outputs."""
    host = _interpreter(model, library, policy="cpu", report=report)
    host.allocate_tensors()
    for path in calls:
        pairs = list(zip(host.get_input_details(), np.load(path).values(), strict=True))
        for detail, array in pairs:
            host.resize_tensor_input(detail["index"], array.shape)
        host.allocate_tensors()
        for detail, array in pairs:
            host.set_tensor(detail["index"], array)
        host.invoke()
        np.savez(path, *(host.get_tensor(each["index"]) for each in host.get_output_details()))


def preserve(model, tensor):
    """An inner tensor's values after a call, with the Python package's delegate and without."""
    from tflite_runtime.interpreter import Interpreter

    import npu_deputy

    # The package prefers this name to the old host's.
    sys.modules["ai_edge_litert.interpreter"] = sys.modules[Interpreter.__module__]

    found = []
    for delegates in ([npu_deputy.delegate(policy="cpu")], []):
        host = Interpreter(
            model, experimental_delegates=delegates, experimental_preserve_all_tensors=True
        )
        host.allocate_tensors()
        host.tensor(0)()[...] = 1
        host.invoke()
        found.append(host.get_tensor(tensor).ravel().tolist())
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
