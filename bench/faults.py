"""Injects value faults into every model, and counts those that reach an answer. It resumes.

Each trial tunes from cold with the fault present, and then answers samples that tuning never saw.
The device is sim:ideal, which computes as the host does, so every difference is the fault's.
"""

import argparse
import contextlib
import hashlib
import json
import multiprocessing
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import ai_edge_litert.interpreter  # noqa: F401 - imported once here, rather than in every child
import numpy as np
import onnxruntime  # noqa: F401

import hosts

from . import CHECKOUT, WORK, models, peers, timing
from .models import Array, Model
from .yardstick import Output

Row = dict[str, Any]

BEGIN, END = "<!-- make bench-faults: begin -->", "<!-- make bench-faults: end -->"
HEADING = "## Injected faults\n\nFrom [`make bench-faults`](contributing.md#benchmarks)."
# The sizes that a trial draws from, from subtle to gross.
KINDS = {
    "zero": ["zero"],
    "nan": ["nan"],
    "wrong layout": ["wrong"],
    "scale": [f"scale size={size}" for size in (0.02, 0.1, 0.5)],
    "noise": [f"noise size={size}" for size in (0.02, 0.1, 0.5)],
    "saturate": [f"saturate size={size}" for size in (0.5, 2, 5)],
    "overflow": [f"overflow size={size}" for size in (0.5, 2, 5)],
    "wrong fusion": [f"noise size={size} fused=*" for size in (0.1, 0.5)],
}
OUTCOMES = ("caught", "missed", "harmless", "not run")
AMPLE_SECONDS = 3000  # For tuning, so that no verdict depends on the load.


def stacked(engine: Any, samples: list[models.Sample]) -> list[Array]:
    """Each output over all the samples, dequantised."""
    answers = [engine.run(sample) for sample in samples]
    outputs = [np.stack(each).astype(np.float64) for each in zip(*answers, strict=True)]
    return [
        (y - zero) * (step or 1) for y, (step, zero) in zip(outputs, steps(engine), strict=True)
    ]


def steps(engine: Any) -> list[tuple[float, int]]:
    if isinstance(engine, hosts.LiteRTModel):
        return [detail["quantization"] for detail in engine.host.get_output_details()]
    return [(0, 0)] * len(engine.host.get_outputs())


def yardstick(model: Model) -> list[Output]:
    samples, host = model.held_out(), hosts.load(model.path)
    wanted = other = stacked(host, samples)
    with contextlib.suppress(RuntimeError):  # Some ops exist only in the main kernel set.
        other = stacked(hosts.load(model.path, plain_kernels=True), samples)
    budget = 0.03 if peers.is_quantized(model, host.host) else 0.01
    kinds = [answer.dtype.kind for answer in host.run(samples[0])]
    return [
        Output(w, o, step, budget, is_integer=kind != "f" and not step)
        for w, o, (step, _), kind in zip(wanted, other, steps(host), kinds, strict=True)
    ]


def side_nodes(nodes: list[Row]) -> list[Row]:
    """Those that feed only a part of the answer: not every output, or not all of a last join."""
    read = {name for node in nodes for name in node["inputs"]}
    reach: dict[str, set[int]] = {}  # For each tensor, the nodes that depend on it.
    after: dict[int, set[int]] = {}
    for n, node in reversed(list(enumerate(nodes))):
        after[n] = {n}.union(*(reach.get(name, set()) for name in node["outputs"]))
        for name in node["inputs"]:
            reach.setdefault(name, set()).update(after[n])
    joined = {
        name
        for n, node in enumerate(nodes)
        if node["op"].lower().startswith("concat")
        and not any((nodes[k]["weight_bytes"] or 0) > 256 for k in after[n])
        for name in node["inputs"]
    }
    ends = {
        n
        for n, node in enumerate(nodes)
        if any(x in joined or x not in read for x in node["outputs"])
    }
    return [node for n, node in enumerate(nodes) if not ends <= after[n]]


def choose_faults(name: str, nodes: list[Row], seed: int) -> dict[str, str]:
    """One fault of each kind. Every other one is at a node that feeds only a part of the answer."""
    chance = random.Random(f"{name} {seed}")
    nodes = [n for n in nodes if n["inputs"] and n["reason"]["code"] != "constant"]
    everywhere = [node for node in nodes if node["target"] == "sim"]
    aside = [node for node in side_nodes(nodes) if node["target"] == "sim"] or everywhere
    first = chance.randrange(2)
    return {
        kind: f"{chance.choice(forms)} index={chance.choice((everywhere, aside)[k % 2])['index']}"
        for k, (kind, forms) in enumerate(KINDS.items(), first)
        if everywhere
    }


def trial(model: Model, outputs: list[Output], fault: str) -> Row:
    options = model.options(backends="sim:ideal", policy="coverage", planning="wait")
    options.update(cache_dir="off", log_level="error", tune_seconds=AMPLE_SECONDS)
    if fault:
        options["sim.faults"] = fault
    start = time.perf_counter()
    engine = hosts.load(model.path, options)
    got = stacked(engine, model.held_out())
    elapsed, report = time.perf_counter() - start, engine.report()
    complaints = [
        f"output {i}, {text}"
        for i, (output, answer) in enumerate(zip(outputs, got, strict=True))
        for text in output.complaints(answer)
    ]
    counters = report["counters"]
    blamed = [n["index"] for n in report["nodes"] if n["reason"]["code"] == "inaccurate"]
    if complaints:
        outcome = "missed"
    elif blamed or counters["fallbacks"] or counters["blame_trials"]:
        outcome = "caught"
    else:
        outcome = "harmless" if counters["planned_runs"] or not fault else "caught"
    row = {"fault": fault, "outcome": outcome, "blamed": blamed, "complaints": complaints}
    return {**row, "seconds": elapsed, "nodes": [] if fault else report["nodes"]}


def measure(name: str, seed: int, seconds: float) -> Row:
    model, end = Model.named(name), time.perf_counter() + seconds
    timing.in_child(model.write_samples)
    outputs = timing.in_child(partial(yardstick, model))
    clean = timing.in_child(partial(trial, model, outputs, ""))
    faults = list(choose_faults(name, clean.pop("nodes"), seed).items())
    random.Random(f"{name} {seed}").shuffle(faults)  # So that no kind always comes too late.
    trials: dict[str, Row] = {}
    for kind, fault in faults:
        if trials and time.perf_counter() > end:
            trials[kind] = {"fault": fault, "outcome": "not run"}
        else:
            trials[kind] = timing.in_child(partial(trial, model, outputs, fault))
    return {"clean": clean, "trials": trials}


def rates(rows: dict[str, Row]) -> str:
    done = {name: row for name, row in sorted(rows.items()) if "problem" not in row}
    counts = {
        kind: Counter(r["trials"][kind]["outcome"] for r in done.values() if r["trials"])
        for kind in KINDS
    }
    total = counts["all"] = sum(counts.values(), Counter())
    mattered = total["caught"] + total["missed"]
    accused = [name for name, r in done.items() if r["clean"]["outcome"] in ("caught", "missed")]
    lines = [
        f"Over {len(done)} of {len(rows)} models, with faults injected into a simulated device.",
        "",
        "| | Result | Target |",
        "|---|---|---|",
        f"| Faults that were caught, of those that were caught or reached an answer "
        f"| {total['caught']} of {mattered}: {total['caught'] / max(mattered, 1):.1%} | 100% |",
        f"| Models with anything blamed without a fault | {len(accused)} of {len(done)} | 0 |",
        "",
        f"| Fault | {' | '.join(outcome.capitalize() for outcome in OUTCOMES)} |",
        "|---" * (1 + len(OUTCOMES)) + "|",
        *(f"| {k} | {' | '.join(str(c[o]) for o in OUTCOMES)} |" for k, c in counts.items()),
        "",
        *(f"- `{name}` is blamed without a fault." for name in accused),
        *(f"- `{name}` failed: {r['problem']}" for name, r in rows.items() if "problem" in r),
        *(
            f"- Missed: `{t['fault']}` in `{name}`: {t['complaints'][0]}."
            for name, row in done.items()
            for t in row["trials"].values()
            if t["outcome"] == "missed"
        ),
    ]
    return "\n".join(lines).rstrip() + "\n"


def publish(text: str, page: Path) -> None:
    """Replaces the marked part of the page, or adds it at the end."""
    part, old = f"{BEGIN}\n{HEADING}\n\n{text}{END}", page.read_text()
    new, found = re.subn(f"{BEGIN}.*{END}", lambda _: part, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n{part}\n")


def stamp(arguments: argparse.Namespace) -> str:
    """Tells a result of this build, yardstick and settings from any other."""
    digest = hashlib.sha256(f"{arguments.seed} {arguments.seconds}".encode())
    built = CHECKOUT / "build" / "lib"
    sources = [Path(__file__), Path(__file__).with_name("yardstick.py")]
    for file in [built / "libdeputy.so", built / "deputy/backends/sim.so", *sources]:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def measure_missing(rows: dict[str, Row], arguments: argparse.Namespace) -> None:
    current, start = stamp(arguments), time.perf_counter()
    names = [
        name
        for name in models.names(arguments.models)
        if arguments.again or rows.get(name, {}).get("stamp") != current or "problem" in rows[name]
    ]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("fork")) as workers:
        jobs = {
            workers.submit(measure, name, arguments.seed, arguments.seconds): name for name in names
        }
        for job in as_completed(jobs):
            try:
                row = job.result()
            except ChildProcessError as error:
                row = {"problem": str(error)}
            rows[jobs[job]] = {"stamp": current, **row}
            unfinished = arguments.results.with_suffix(".partial")
            unfinished.write_text(json.dumps(rows, indent=1))
            unfinished.replace(arguments.results)
            tally = Counter(each["outcome"] for each in row.get("trials", {}).values())
            said = row.get("problem") or ", ".join(f"{n} {what}" for what, n in tally.items())
            print(f"{time.perf_counter() - start:4.0f} s  {jobs[job]:45} {said}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", default="", help="comma-separated parts of models' names")
    add("--seed", type=int, default=1, help="it picks the nodes and the faults' sizes")
    add("--seconds", type=float, default=40, help="after which a model starts no more trials")
    add("--jobs", type=int, default=2, help="models at a time")
    add("--again", action="store_true", help="measure even what this build has results for")
    add("--results", type=Path, default=WORK / "faults.json", help="where results are kept")
    add("--publish", action="store_true", help="put the rates into docs/performance.md")
    arguments = parser.parse_args()
    chosen = models.names(arguments.models)
    if not chosen:
        parser.error(f"no model's name holds {arguments.models}")
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    rows = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    measure_missing(rows, arguments)
    text = rates({name: rows[name] for name in chosen})
    print(f"\n{text}")
    if arguments.publish:
        publish(text, CHECKOUT / "docs" / "performance.md")
    sys.exit("\n- " in text)


if __name__ == "__main__":
    main()
