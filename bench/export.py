"""Exports each model to the other format, and judges the file without Deputy.

Both files run in their plain hosts, on inputs that the export never saw.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import hosts

from . import models, peers, publish_table, timing
from .models import Array, Model, Sample
from .yardstick import Output

HEADING = "| Model | Result | Error | Noise floor |\n|---|---|---|---|\n"
BUDGETS = {"float32": 0.0005, "float16": 0.01, "quantized": 0.03, "choices": 0.1}


def export(model: Model, file: Path, has_samples: bool) -> str | None:
    """Why the command refused, or None if it wrote the file."""
    command = [str(Path(sys.executable).with_name("deputy")), "export", str(model.path)]
    command += ["--output", str(file), "--threads", "1"]
    if has_samples:
        command += ["--samples", str(model.folder / "samples")]
    for index, shape in enumerate([] if has_samples else models.SHAPES.get(model.name, [])):
        command += ["--shape", f"{index}={'x'.join(map(str, shape))}"] if shape else []
    file.unlink(missing_ok=True)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if (done.returncode, file.exists()) not in {(0, True), (1, False)}:
        raise ValueError(f"exit status {done.returncode}: {done.stderr}")
    reason = done.stderr.strip().rpartition("exported: ")[2].rpartition(f"{model.name}: ")[2]
    return reason if done.returncode else None


def ports(loaded: Any) -> list[tuple[str, tuple[float, int]]]:
    """Each port's name, with its scale and zero point."""
    host = loaded.host
    if isinstance(loaded, hosts.LiteRTModel):
        details = host.get_input_details() + host.get_output_details()
        return [(each["name"], each["quantization"]) for each in details]
    return [(each.name, (0.0, 0)) for each in host.get_inputs() + host.get_outputs()]


def answers(loaded: Any, samples: list[Sample]) -> list[Array]:
    """An array for each output, whose first axis counts the samples."""
    return [np.stack(each) for each in zip(*map(loaded.run, samples), strict=True)]


def distance(got: Array, wanted: Array, is_integer: bool) -> float:
    if is_integer:
        return float(np.mean(got != wanted))
    return float(np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-30))


def judge(model: Model, file: Path) -> dict[str, Any]:
    old, new, samples = hosts.load(model.path), hosts.load(file), model.held_out()
    wanted, got = answers(old, samples), answers(new, samples)
    try:
        other = answers(hosts.load(model.path, plain_kernels=True), samples)
    except RuntimeError:  # Some ops exist only in the main kernel set.
        other = wanted
    is_quantized = peers.is_quantized(model, old.host)
    names = [[name for name, _ in ports(each)] for each in (old, new)]
    complaints = [] if names[0] == names[1] else ["its ports have other names"]
    errors = []
    for (name, (scale, zero)), *arrays in zip(
        ports(old)[len(old.inputs) :], wanted, other, got, strict=True
    ):
        dtype = arrays[0].dtype
        if (arrays[2].dtype, arrays[2].shape) != (dtype, arrays[0].shape):
            complaints.append(f"{name} has another type or shape")
            continue
        is_integer = dtype.kind != "f" and not scale
        kind = "choices" if is_integer else "quantized" if is_quantized else dtype.name
        right, floor, ours = ((each.astype(np.float64) - zero) * (scale or 1) for each in arrays)
        output = Output(right, floor, scale, BUDGETS[kind], is_integer)
        complaints += [f"{name}: {text}" for text in output.complaints(ours)]
        errors.append((distance(ours, right, is_integer), distance(floor, right, is_integer)))
    error, noise = max(errors, default=(0, 0))
    return {"complaints": complaints, "error": error, "floor": noise}


def measure(name: str, has_samples: bool) -> dict[str, Any]:
    model = Model.named(name)
    model.write_samples()
    file = model.folder / ("exported.onnx" if name.endswith(".tflite") else "exported.tflite")
    refusal = export(model, file, has_samples)
    return {"refusal": refusal} if refusal else judge(model, file)


def row(name: str, found: dict[str, Any]) -> str:
    if "refusal" in found:
        return f"| `{name}` | Refused: {found['refusal']} | | |\n"
    result = f"**Wrong**: {'; '.join(found['complaints'])}" if found["complaints"] else "Right"
    figures = [
        f"{x:.2%}" if x >= 0.00005 else "under 0.01%" for x in (found["error"], found["floor"])
    ]
    return f"| `{name}` | {result} | {' | '.join(figures)} |\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-export ARGS=...", description=__doc__)
    parser.add_argument("--models", default="", help="parts of names, with commas between them")
    parser.add_argument("--no-samples", action="store_true", help="give the export no real input")
    parser.add_argument("--publish", action="store_true", help="put the table in docs/export.md")
    arguments = parser.parse_args()
    names = [name for name in models.names(arguments.models) if name not in models.MINILM_FILES]
    table, results = HEADING, []
    print(table, end="")
    for name in names:
        results.append(timing.in_child(partial(measure, name, not arguments.no_samples)))
        table += (line := row(name, results[-1]))
        print(line, end="", flush=True)
    refused = sum("refusal" in each for each in results)
    wrong = sum(bool(each.get("complaints")) for each in results)
    right = len(names) - refused - wrong
    total = (
        f"Of {len(names)} models, {right} are right, {refused} are refused and {wrong} are wrong."
    )
    print(f"\n{total}")
    if arguments.publish:
        publish_table("bench-export", f"{total}\n\n{table}".rstrip(), "export.md")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
