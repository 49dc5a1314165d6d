"""The quantisers that Deputy's is compared with. Each gets all the samples that Deputy tunes on."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hosts

from . import CHECKOUT, peers, timing
from .models import Array, Model

NNCF, ONNX_RUNTIME = "NNCF", "ONNX Runtime's quantiser"
CHANNEL_SCALES_OPSET = 13


def _run(*command: object) -> None:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])


def _with_nncf(model: Model, output: Path) -> None:
    python, script = CHECKOUT / ".venv/nncf/bin/python", CHECKOUT / "bench/nncf_peer.py"
    _run(python, "-P", script, model.path, model.folder / "samples", output)


def _with_onnxruntime(model: Model, output: Path) -> None:
    """Static QDQ with a scale for each channel, as its manual advises. For tokens, dynamic."""
    import onnx
    from onnxruntime import quantization

    source = model.folder / "float.onnx"
    if model.path.suffix == ".tflite":
        _run(CHECKOUT / "build/bin/deputy", "export", model.path, "--output", source)
    loaded = onnx.load(source if model.path.suffix == ".tflite" else model.path)
    if next(o.version for o in loaded.opset_import if not o.domain) < CHANNEL_SCALES_OPSET:
        loaded = onnx.version_converter.convert_version(loaded, CHANNEL_SCALES_OPSET)
    onnx.save(loaded, source)
    quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
    names = [each.name for each in hosts.load(source).inputs]
    if len(names) > 1:
        quantization.quantize_dynamic(source, output, per_channel=True)
        return
    files = iter(sorted(model.folder.glob("samples/*/*")))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            file = next(files, None)
            return {names[0]: np.load(file)} if file else None

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, output, Reader(), per_channel=True, activation_type=unsigned
    )


QUANTIZERS: dict[str, tuple[str, Callable[[Model, Path], None]]] = {
    NNCF: ("nncf.xml", _with_nncf),
    ONNX_RUNTIME: ("onnxruntime.onnx", _with_onnxruntime),
}


def prepare(model: Model) -> None:
    """Leaves each one's model in the folder, or why there is none."""
    for file, quantize in QUANTIZERS.values():
        output, failure = model.folder / file, model.folder / f"{file}.failed"
        if output.exists() or failure.exists():
            continue
        try:
            timing.in_child(lambda: quantize(model, output))  # noqa: B023 - it is called at once
        except ChildProcessError as error:
            failure.write_text(str(error))


def load(model: Model, name: str) -> Any:
    """The quantised model, on its quantiser's own engine."""
    file = model.folder / QUANTIZERS[name][0]
    if not file.exists():
        raise RuntimeError(file.with_name(f"{file.name}.failed").read_text())
    if name == NNCF:
        return peers.OpenVino(file, "openvino", 1, model.held_out()[0])
    return hosts.load(file)
