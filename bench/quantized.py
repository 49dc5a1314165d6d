"""Times Deputy with quantize=int8 beside NNCF and ONNX Runtime's quantiser, on one thread."""

import argparse
import json
import shutil
import statistics
import sys
import time
from functools import partial
from typing import Any

import numpy as np

import hosts

from . import WORK, corpus, float_models, models, peers, publish_table, quantizers, summary, timing
from .models import Array, Model, Sample
from .summary import Row

LEAST_COSINE, LEAST_AGREEMENT = 0.99, 0.97
NEAR_TIE = 0.1  # Of the top score, above the mean of its row.
FLOAT_TARGET, CORPUS_TARGET = 1.55, 1.75  # With VNNI.
ENGINES = ["deputy", *quantizers.QUANTIZERS]
RANKERS = ("mobilenet", "resnet", "squeezenet", "mnist", "magika", "ppocr_v2_cls", "deeplab")


def _agreement(got: Array, wanted: Array) -> float:
    """On the top class along the last axis that has any length, near ties aside."""
    got, wanted = (np.squeeze(x).reshape(-1, np.squeeze(x).shape[-1]) for x in (got, wanted))
    top = wanted.max(1)
    lost = top - np.take_along_axis(wanted, got.argmax(1)[:, None], 1)[:, 0]
    offset = 0 if wanted.min() >= 0 else wanted.mean(1)
    return float(np.mean(lost <= NEAR_TIE * (top - offset)))


def verdict(name: str, got: list[Sample], wanted: list[Sample]) -> dict[str, Any]:
    """The worst output's cosine, pooled over the samples, with NumPy alone."""
    cosine = agreement = 1.0
    for output in range(len(wanted[0])):
        a, b = (np.stack([s[output] for s in side]).astype(np.float64) for side in (got, wanted))
        norms = float(np.linalg.norm(a) * np.linalg.norm(b))
        cosine = min(cosine, float(np.nan_to_num(np.vdot(a, b) / norms)) if b.any() else 1)
        if any(word in name for word in RANKERS):
            agreement = min(agreement, _agreement(a.reshape(b.shape), b))
    right = cosine >= LEAST_COSINE and agreement >= LEAST_AGREEMENT
    return {"cosine": cosine, "agreement": agreement, "right": right}


def int8_share(report: dict[str, Any]) -> float:
    work = [(n["macs"] or 0, "quantisation" in n["rewrites"]) for n in report["nodes"]]
    return float(sum(macs for macs, is_int8 in work if is_int8) / max(sum(m for m, _ in work), 1))


def start_deputy(model: Model, arguments: argparse.Namespace) -> tuple[Any, float]:
    shutil.rmtree(corpus.cache_of(model, 1), ignore_errors=True)
    began = time.perf_counter()
    deputy = corpus.started(model, 1, arguments, quantize="int8")
    return deputy, time.perf_counter() - began


def measure(name: str, arguments: argparse.Namespace) -> Row:
    """Deputy first answers the unseen samples once, which ends its probation or mends its plan. It
    is judged on the second round, in which no call is compared with the standby any more."""
    model = float_models.named(name)
    samples = model.held_out()
    engines = {"host": hosts.load(model.path)}
    wanted = [engines["host"].run(sample) for sample in samples]
    engines["deputy"], tuning_seconds = start_deputy(model, arguments)
    first_plan = engines["deputy"].report()["regions"]
    first_round = verdict(name, [engines["deputy"].run(sample) for sample in samples], wanted)
    engines["deputy"].session.wait()
    results: dict[str, dict[str, Any]] = {"host": {}}
    for engine in ENGINES if not arguments.alone else ["deputy"]:
        try:
            loaded = engines.get(engine) or quantizers.load(model, engine)
            results[engine] = verdict(name, [loaded.run(sample) for sample in samples], wanted)
            engines[engine] = loaded
        except Exception as error:  # Each engine has exceptions of its own.
            if engine == "deputy":
                raise
            results[engine] = peers.failure(error)
    results["deputy"]["right"] &= first_round["right"]
    engines["deputy"].session.wait()
    calls = {engine: engines[engine].bind(samples[0]) for engine in engines}
    for engine, rounds in timing.paired(calls, arguments.rounds, arguments.seconds).items():
        results[engine].update(ms=statistics.median(rounds), rounds_ms=rounds)
    report = engines["deputy"].report()
    (model.folder / "report.json").write_text(json.dumps(report, indent=1))
    return {
        "engines": results,
        "plan": corpus.plan_of(report),
        "int8_share": int8_share(report),
        "tuning_seconds": tuning_seconds,
        "was_mended": [r["candidates"] for r in report["regions"]]
        != [r["candidates"] for r in first_plan],
    }


def _cell(row: Row, engine: str) -> str:
    result = row["engines"].get(engine, {})
    if "ms" not in result:
        return "fails" if result else ""
    figures = f"{summary.speed(row, engine, 'host'):.2f}, {result['cosine']:.4f}"
    agreement = f", {result['agreement']:.0%}" if result["agreement"] < 1 else ""
    return figures + agreement + ("" if result["right"] else " **over**")


def _model_line(row: Row) -> list[str]:
    if "problem" in row:
        return [f"`{row['model']}`", "", "**failed**", *[""] * 5]
    return [
        f"`{row['model']}`",
        f"{row['engines']['host']['ms']:.3g}",
        *(_cell(row, engine) for engine in ENGINES),
        summary.plan_text(row) + ", mended" * row["was_mended"],
        f"{row['int8_share']:.0%}",
        f"{row['tuning_seconds']:.0f}",
    ]


def _rest_of_corpus(timed: list[Row]) -> list[float]:
    """The other models' speeds in `make bench`, which has nothing in them to quantise."""
    file = WORK / "results.json"
    rows = json.loads(file.read_text())["rows"].values() if file.exists() else []
    left_out = [*(row["model"] for row in timed), *models.MINILM_FILES]
    return [
        summary.speed(row, "deputy", "host")
        for row in rows
        if row["threads"] == 1 and "engines" in row and row["model"] not in left_out
    ]


def _means(rows: list[Row], has_vnni: bool) -> list[list[str]]:
    timed = [r for r in rows if "engines" in r and r["model"] not in float_models.LARGER]
    ours, rest = [summary.speed(row, "deputy", "host") for row in timed], _rest_of_corpus(timed)
    lines = []
    if ours:
        label = f"Deputy against the host, over {len(ours)} float models"
        target = FLOAT_TARGET if has_vnni else None
        lines.append(summary.line(label, statistics.geometric_mean(ours), target))
    if ours and rest:
        label = f"With the corpus's {len(rest)} other models, as they were without `quantize`"
        target = CORPUS_TARGET if has_vnni else None
        lines.append(summary.line(label, statistics.geometric_mean(ours + rest), target))
    for engine in ENGINES:
        results = [row["engines"].get(engine, {}) for row in timed]
        right = sum(result.get("right", False) for result in results)
        by_cosine = sum(result.get("cosine", 0) >= LEAST_COSINE for result in results)
        is_met = "met" if right == len(timed) else "**missed**"
        lines.append(
            [
                f"Within budget on unseen inputs: {'Deputy' if engine == 'deputy' else engine}",
                f"{right} of {len(timed)}, and {by_cosine} by the cosine alone",
                f"all: {is_met}" if engine == "deputy" else "",
            ]
        )
    return lines


def markdown(rows: list[Row]) -> str:
    environment = peers.environment()
    header = ["Model", "Host, ms", "Deputy", *quantizers.QUANTIZERS]
    header += ["Deputy's slices", "Work in int8", "Tuning, s"]
    means = _means(rows, "vnni" in environment["features"])
    parts = [
        summary.measured_on(environment),
        summary.table(["Speeds are geometric means", "Result", "Target"], means),
        summary.table(header, [_model_line(row) for row in rows]),
    ]
    return "\n\n".join(parts) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = corpus.timing_parser(__doc__)
    add = parser.add_argument
    add("--alone", action="store_true", help="leave the other quantisers out")
    add("--publish", action="store_true", help="put the tables into docs/quantization.md")
    return parser.parse_known_args()[0]  # `make bench` gives it the corpus's arguments too.


def prepare(name: str, alone: bool) -> None:
    model = float_models.named(name)
    if not alone:
        quantizers.prepare(model)


def main() -> None:
    arguments = parse_arguments()
    file = WORK / "quantize" / "results.json"
    rows = json.loads(file.read_text())["rows"] if file.exists() else {}
    stamp = corpus.stamp(arguments) + "-alone" * arguments.alone
    for name in float_models.names(arguments.models):
        old = rows.get(name, {})
        if old.get("stamp") == stamp and "engines" in old and not arguments.again:
            continue
        try:
            timing.in_child(partial(prepare, name, arguments.alone))
            if arguments.prepare:
                print(name, flush=True)
                continue
            row = timing.in_child(partial(measure, name, arguments))
        except ChildProcessError as error:
            row = {"problem": str(error)}
        rows[name] = {"model": name, "stamp": stamp, **row}
        corpus.save(file, rows)
        print(" | ".join(_model_line(rows[name])), flush=True)
    ordered = [rows[name] for name in float_models.names() if name in rows]
    if ordered and not arguments.prepare:
        print(f"\n{markdown(ordered)}")
        if arguments.publish:
            publish_table("bench-quantize", markdown(ordered).rstrip(), "quantization.md")
    sys.exit(any("problem" in row for row in ordered))


if __name__ == "__main__":
    main()
