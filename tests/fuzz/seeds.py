"""Writes sound inputs for each fuzz target to start from: seeds.py FOLDER."""

import io
import json
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[2]
MODEL = """
    <ir_version: 10, opset_import: ["": 13]>
    seed (float[1, 8] x) => (float[1, 8] y) { a = Relu(x) b = Erf(a) y = Add(a, b) }
"""
OPTIONS = """backends=vx=delegate:/a\\,b.so,sim:rk3588
vx.key=1
policy=energy
mean=1,2,3
max_error=1e-3
threads=2
strict=on
report=~/a.json
pin=op:ADD=vx
"""
CONFIG = {
    "version": 1,
    "backends": ["a=sim:./x.json"],
    "a.rules": [{"ops": "*"}],
    "sections": [{"when": {"device": ["rk*"], "model": "unet"}, "pin": ["index:1=a"], "std": 2}],
}
PROGRAM_REPLY = {
    "protocol": 1,
    "device": "npu",
    "device_kind": "npu",
    "source": "measured",
    "features": ["runs"],
    "formats": ["onnx"],
    "types": ["int8"],
    "modes": [{"name": "", "precision": "int8"}],
    "extension": {"a": 1},
    "verdicts": [{"support": "yes"}, {"support": "partly", "parameter": "p", "reason": "r"}],
    "ns": 5,
}


def saved(save: Callable[..., Any], *arguments: Any, **more: Any) -> bytes:
    stream = io.BytesIO()
    save(stream, *arguments, **more)
    return stream.getvalue()


def write_sound(stream: io.BytesIO, width: int) -> None:
    with wave.open(stream, "wb") as out:
        out.setparams((2, width, 16000, 0, "NONE", ""))
        out.writeframes(bytes(range(48)))


def server_reply(**more: Any) -> bytes:
    output = {"name": "y", "datatype": "FP32", "shape": [1, 2], **more}
    return json.dumps({"outputs": [output]}).encode()


def report_and_entries(model: bytes) -> tuple[bytes, ...]:
    """A real report, with the data of its findings and of its plan from the cache."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "seed.onnx").write_bytes(model)
        words = (
            "plan seed.onnx --backends sim --policy coverage --layer-errors --json --cache-dir ."
        )
        report = subprocess.check_output(
            [CHECKOUT / "build/bin/deputy", *words.split()], cwd=folder
        )
        entries = (next(Path(folder).glob(f"*.{kind}")) for kind in ("findings", "plan"))
        return report, *(entry.read_bytes()[256:] for entry in entries)


def seeds() -> dict[str, list[bytes]]:
    values = np.arange(24).reshape(1, 2, 3, 4)
    image, exif = Image.new("RGB", (3, 2)), Image.Exif()
    exif[0x112] = 6
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    # A root table whose vectors of codes, subgraphs and buffers are one and the same.
    tflite = np.array([24, 0x334C4654, 0x8000E, 0x40000, 0x4, 0x4, 16, 4, 1, 4, 32, 4, 0], "<u4")
    report, findings, plan = report_and_entries(model)
    profile = json.loads((CHECKOUT / "data/devices/generic.json").read_text())
    faults = "crash call=2-5 op=A* serving=true; noise index=17 size=0.2"
    return {
        "options": [OPTIONS.encode()],
        "patterns": [b"a/b\nop:CONV*=cpu,name:a/[a-c]\\,=x,index:1-20=y"],
        "config": [json.dumps(CONFIG).encode(), json.dumps(CONFIG).encode("utf-16")],
        "npy": [saved(np.save, values), saved(np.save, np.asfortranarray(values.astype(">f4")))],
        "npz": [saved(np.savez, values, x=values), saved(np.savez_compressed, values)],
        "wav": [saved(write_sound, width) for width in (1, 3, 4)],
        "pnm": [saved(image.save, "PPM"), b"P2 # grey\n2 2 1000\n1 2 3 999\n"],
        "exif": [saved(image.save, kind, exif=exif) for kind in ("JPEG", "PNG")],
        "image": [
            saved(image.save, "JPEG", exif=exif),
            saved(image.save, "JPEG", progressive=True),
            saved(image.convert("P").save, "PNG"),
            saved(image.convert("P").save, "BMP"),
        ],
        "model_file": [model, tflite.tobytes()],
        "labels": [b"\x12background\nant\r\n\nbee\ncat", b"\x120 ant\n2: bee\n"],
        "truth": [b'name,class\n"a, ""b""",3\nc.jpg\t1,2\tx\nd -\n'],
        "cache_entry": [bytes(4)],
        "bundle": [bytes(4)],
        "report": [report],
        "findings": [findings],
        "plan": [plan],
        "worker_reply": [b"\1\0\0\0" * 400],
        "program_reply": [json.dumps(PROGRAM_REPLY).encode()],
        "server_reply": [
            server_reply(data=[1, 2.5]),
            server_reply(parameters={"binary_data_size": 8}) + b"\n" + bytes(8),
        ],
        "profile": [json.dumps({**profile, "faults": faults}).encode()],
    }


def main(folder: Path) -> None:
    for target, contents in seeds().items():
        (folder / target).mkdir(exist_ok=True)
        for number, content in enumerate(contents):
            (folder / target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
