"""Which nodes of the real models are ruled out on which target, and why, under simulated faults.

tests/fixtures/oracle holds the verdicts of release 0.1.0, and test_oracle.py holds every later
tuner to them. That release left silero_vad's If to the host, so its verdict is a later one.
To record them from a build that is trusted:

    PYTHONPATH=. .venv/bin/python tests/oracle.py PATH/TO/deputy [MODEL]...

No verdict depends on the processor or on its load. The simulator computes as the standby does, no
time limit is in reach, the samples are fixed, and each fault is far beyond any budget.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import hosts
from bench.models import Model

FOLDER = hosts.CHECKOUT / "tests" / "fixtures" / "oracle"
SAMPLES = 2
# That release's int8 mode took floats. This refusal comes after the rules, so it hides none.
NO_FLOATS = "an int8 mode computes no floats"
# It has variable tensors, so only an application's own Interpreter can load it.
LEFT_OUT = {"mnist_lstm_int8.tflite"}
# A light model meets each fault alone. The others share the kinds out, and meet several in one
# tuning. A heavy model is tuned only once.
LIGHT_MACS = 5e6
HEAVY_NODES, HEAVY_MACS = 100, 1e8

FAILURES = ["refuse", "error in=compile", "crash in=compile", "error", "crash", "abort", "exit"]
FAILURES += ["reset"]
WRONG_VALUES = ["zero", "nan", "wrong", "scale size=3", "noise size=3", "saturate size=1e-4"]
WRONG_VALUES += ["overflow size=1e-4", "unwritten"]
HARMLESS = ["slow", "one_thread", "leak_files"]
HANGS = ["hang"]
WITH_WEIGHTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "Conv", "QLinearConv", "MatMul"}


def write_samples(name, folder):
    model = Model(name, Model.named(name).path, folder)
    model.write_samples()
    for extra in sorted((folder / "samples").iterdir())[SAMPLES:]:
        shutil.rmtree(extra)
    return folder / "samples"


def tune(deputy, name, samples, faults):
    """The report's nodes. Without faults, only sim:generic's rules are applied to them."""
    report = samples.parent / "report.json"
    options = {
        "backends": "sim:ideal" if faults else "sim:generic",
        "sim.faults": faults,
        "policy": "coverage",
        "rewrites": "off",
        "threads": 1,
        "samples": samples,
        "cache-dir": "off",
        "tune-seconds": 3000,
        "run-timeout-ms": 3000 if "hang" in faults else 300_000,
        "compile-timeout-ms": 300_000,
        "report": report,
    }
    flags = [f"--{key}={value}" for key, value in options.items() if value]
    command = [deputy, "plan" if faults else "inspect", Model.named(name).path, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text())["nodes"]


def as_ranges(indexes):
    """[1, 2, 3, 7] gives "1-3 7"."""
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indexes), lambda p: p[1] - p[0])]
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def verdicts(nodes):
    """Such as {"sim inaccurate in subgraph 0": "6 9-11"}, by the host's node indexes."""
    found = defaultdict(list)
    for node in nodes:
        for target, cell in (node.get("targets") or {}).items():
            if cell["filter"] and cell["text"] != NO_FLOATS:
                key = f"{target} {cell['code']} in subgraph {node['subgraph']}"
                found[key].append(node["index"])
    return {key: as_ranges(sorted(indexes)) for key, indexes in sorted(found.items())}


def choose_faults(nodes, number):
    """The lists of faults for the corpus's model `number`, on nodes that do its arithmetic."""
    claimed = [node for node in nodes if node["region"] is not None]
    with_weights = [node for node in claimed if node["op"] in WITH_WEIGHTS]
    indexes = [node["index"] for node in with_weights or claimed]
    if not indexes:
        return []

    def spread(kinds, start):
        """One kind for each node, in the later half of the model, where little can mask it."""
        later = indexes[len(indexes) // 2 :]
        step = math.ceil(len(later) / len(kinds))
        chosen = dict(zip(later[start % step :: step], kinds, strict=False))
        return "; ".join(f"{kind} index={index}" for index, kind in chosen.items())

    macs = sum(node["macs"] or 0 for node in nodes)
    if 0 < macs < LIGHT_MACS and len(nodes) < 20:
        kinds = FAILURES + WRONG_VALUES + HARMLESS + (HANGS if len(nodes) < 12 else [])
        return [spread([kind], number + place) for place, kind in enumerate(kinds)]

    def in_turn(kinds, count):
        return [kinds[(number * count + i) % len(kinds)] for i in range(count)]

    if macs > HEAVY_MACS or len(nodes) > HEAVY_NODES:
        return [spread(in_turn(FAILURES, 1) + in_turn(WRONG_VALUES, 1), number)]
    return [spread(in_turn(FAILURES, 3), number), spread(in_turn(WRONG_VALUES, 2), number)]


def record(deputy, name, number):
    with tempfile.TemporaryDirectory() as folder:
        samples = write_samples(name, Path(folder))
        nodes = tune(deputy, name, samples, "")
        found = {"": verdicts(nodes)}
        for faults in choose_faults(nodes, number):
            found[faults] = verdicts(tune(deputy, name, samples, faults))
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
    (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    for number, name in enumerate(hosts.corpus("tflite") + hosts.corpus("onnx")):
        if name not in LEFT_OUT and (name in sys.argv[2:] or not sys.argv[2:]):
            record(sys.argv[1], name, number)
