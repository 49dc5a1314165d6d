"""Times Deputy beside its host and OpenVINO, on every model. It resumes where it stopped."""

import argparse
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ai_edge_litert.interpreter  # noqa: F401 - imported once here, rather than in every child
import onnxruntime  # noqa: F401

import hosts

from . import CHECKOUT, WORK, build_stamp, models, peers, summary, timing

CALLS_TO_KNOW_A_SHAPE = 17  # Before Deputy steps aside for a model with open shapes.


def started(model: models.Model, threads: int, arguments: argparse.Namespace, **more: str) -> Any:
    """A start under Deputy's defaults, which has had its first answer."""
    options = {
        "samples": model.folder / "samples",
        "cache_dir": cache_of(model, threads),
        "planning": "wait",
        "tune_seconds": arguments.tune_seconds,
        **dict(option.split("=", 1) for option in arguments.option),
    }
    deputy = hosts.load(model.path, {**options, **more}, threads)
    deputy.run(model.held_out()[0])
    return deputy


def cache_of(model: models.Model, threads: int) -> Path:
    return model.folder / f"cache-{threads}"


def plan_of(report: dict[str, Any]) -> list[str]:
    """Each slice's target, with a mark where any of its nodes is rewritten."""
    rewritten = {(node["region"], node["index"]) for node in report["nodes"] if node["rewrites"]}
    return [
        piece["target"] + "*" * any((piece["region"], n) in rewritten for n in piece["nodes"])
        for piece in report["slices"]
    ]


def later_start(first: Any, sample: models.Sample, start: Callable[[], Any]) -> Any:
    """What a program gets from its second start on. That differs only where cpu has won."""
    if set(plan_of(first.report())) != {"cpu"}:
        return first
    call = first.bind(sample)
    while 0 < first.report()["counters"]["runs"] < CALLS_TO_KNOW_A_SHAPE:
        call()
    first.session.wait()
    return start()


def judged(deputy: Any, judge: peers.Judge, samples: list[models.Sample]) -> dict[str, Any]:
    verdict = judge.verdict(deputy, samples)
    deputy.session.wait()  # A sample may have sent it back to tuning.
    return verdict


def measure(name: str, threads: int, arguments: argparse.Namespace) -> dict[str, Any]:
    model = models.Model.named(name)
    judge, verdicts = peers.prepared(model)
    samples = model.held_out()
    if not arguments.warm:
        shutil.rmtree(cache_of(model, threads), ignore_errors=True)
    start = partial(started, model, threads, arguments)
    began = time.perf_counter()
    first = start()
    tuning_seconds = time.perf_counter() - began
    results = {"host": {"right": True}, **verdicts, "deputy": judged(first, judge, samples)}
    report = first.report()

    engines = {"host": hosts.load(model.path, threads=threads)}
    engines["deputy"] = later_start(first, samples[0], start)
    if engines["deputy"] is not first:
        engines[summary.FIRST_START], results[summary.FIRST_START] = first, dict(results["deputy"])
    # Where other backends have lost to cpu, Deputy does the same without them.
    if threads == 1 and not set(plan_of(report)) <= {"cpu", "cpu*"}:
        alone = start(backends="cpu")
        results[summary.CPU_ONLY] = judged(alone, judge, samples)
        engines[summary.CPU_ONLY] = later_start(alone, samples[0], partial(start, backends="cpu"))
    for mode, verdict in verdicts.items():
        try:
            if "right" in verdict:
                engines[mode] = peers.OpenVino(model.path, mode, threads, samples[0])
        except RuntimeError as error:
            results[mode] = peers.failure(error)
    calls = {engine: engines[engine].bind(samples[0]) for engine in engines}
    for call in calls.values():
        call()
    times = timing.paired(calls, arguments.rounds, arguments.seconds)
    for engine, rounds in times.items():
        results[engine].update(ms=statistics.median(rounds), rounds_ms=rounds)

    (model.folder / f"report-{threads}.json").write_text(json.dumps(report, indent=1))
    # A slice's own source is "estimated" after any quick replanning, so its backend is asked.
    real = {t for b in report["backends"] if b.get("source") == "measured" for t in b["targets"]}
    if any(piece["target"] not in real for piece in report["slices"]):
        raise ValueError("the plan uses a simulated or emulated device")
    return {
        "engines": results,
        "plan": plan_of(report),
        "fallbacks": report["counters"]["fallbacks"],
        "tuning_seconds": tuning_seconds,
    }


def stamp(arguments: argparse.Namespace) -> str:
    """Tells a result of this build, machine and settings from any other."""
    settings = [arguments.tune_seconds, arguments.rounds, arguments.seconds, arguments.option]
    return build_stamp([peers.environment(), settings])


def prepare(name: str) -> None:
    peers.prepared(models.Model.named(name))


def measure_missing(rows: dict[str, Any], arguments: argparse.Namespace) -> None:
    current, start = stamp(arguments), time.perf_counter()
    for threads in arguments.threads:
        for name in models.names(arguments.models):
            key = f"{name}/{threads}"
            old = rows.get(key, {})
            if old.get("stamp") == current and "engines" in old and not arguments.again:
                continue
            try:
                row = timing.in_child(partial(measure, name, threads, arguments))
            except ChildProcessError as error:
                row = {"problem": str(error)}
            rows[key] = {"model": name, "threads": threads, "stamp": current, **row}
            save(arguments.results, rows)
            elapsed = time.perf_counter() - start
            print(f"{elapsed:4.0f} s  {key:45} {summary.headline(rows[key])}", flush=True)


def save(file: Path, rows: dict[str, Any]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    content = {"schema": 1, "environment": peers.environment(), "rows": rows}
    unfinished = file.with_suffix(".partial")
    unfinished.write_text(json.dumps(content, indent=1))
    unfinished.replace(file)


def timing_parser(description: str) -> argparse.ArgumentParser:
    """With the flags of every benchmark that tunes models and times them in turns."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--models", default="", help="comma-separated parts of models' names")
    add("--tune-seconds", type=float, help="for each model; by default, Deputy's own")
    add("--rounds", type=int, default=40, help="the most rounds for each")
    add("--seconds", type=float, default=1.5, help="start no round after this, once 5 are done")
    add("--option", action="append", default=[], metavar="KEY=VALUE", help="for Deputy")
    add("--prepare", action="store_true", help="only do what needs no quiet machine")
    add("--again", action="store_true", help="measure even what this build has results for")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = timing_parser(__doc__)
    add = parser.add_argument
    add("--threads", type=int, nargs="*", default=[1, 2], help="with none, only write the table")
    add("--warm", action="store_true", help="take the last run's plans instead of tuning")
    add("--results", type=Path, default=WORK / "results.json", help="where results are kept")
    add("--publish", action="store_true", help="put the table and the plot into docs/")
    arguments = parser.parse_args()
    if not models.names(arguments.models):
        parser.error(f"no model's name holds {arguments.models}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.prepare:
        for name in models.names(arguments.models):
            print(name, flush=True)
            timing.in_child(partial(prepare, name))
        return
    rows = json.loads(arguments.results.read_text())["rows"] if arguments.results.exists() else {}
    measure_missing(rows, arguments)
    ordered = [rows[key] for key in sorted(rows)]
    text = summary.markdown(ordered, peers.environment())
    plot = summary.plot(ordered)
    arguments.results.with_suffix(".md").write_text(text)
    arguments.results.with_suffix(".svg").write_text(plot)
    print(f"\n{text}\nThe results, the table and the plot are in {arguments.results.parent}.")
    if arguments.publish:
        summary.publish(text, plot, CHECKOUT / "docs")
    sys.exit(any("problem" in row for row in ordered))


if __name__ == "__main__":
    main()
