"""Real applications from PyPI, alone and under `deputy exec`: their answers, speed and memory.

Each runs as two processes that take turns at the same requests. It fails if an answer differs.
Results are kept as they come, so a second run measures only what is missing or is another build's.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from . import CHECKOUT, FETCHED, WORK, build_stamp, fetch, publish_table, timing, usage

PYTHON = CHECKOUT / ".venv" / "applications" / "bin" / "python"
FOLDER = WORK / "applications"
MOST_ERROR = 0.01
LEAST_SPEEDUP = 0.97  # Two processes that do the same differ by up to this much.
FEWEST_REQUESTS = 32  # Before the timing, so that each shape's plan can end its probation.
REVIEW_SECONDS = 5  # A pause in which Deputy begins to time its provisional plans again.
IDLE_SECONDS = 0.5
PAUSE_SECONDS = 0.05  # For the other process's threads to stop spinning.


def files() -> list[Any]:
    """Eight of the checkout's own at a time."""
    listed = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT, text=True).split()
    return [[str(CHECKOUT / name) for name in listed[at::100][:8]] for at in range(100)]


def batches() -> list[Any]:
    sentences = fetch.sentences()
    return [sentences[at : at + 8] for at in range(0, len(sentences), 8)]


def pages() -> list[Any]:
    """Pictures of text, in two sizes."""
    paths, font = [], ImageFont.load_default(26)
    for number, sentence in enumerate(fetch.sentences()[:24]):
        page = Image.new("RGB", (640, (360, 480)[number % 2]), "white")
        lines = "\n".join(textwrap.wrap(sentence, 40)[:4])
        ImageDraw.Draw(page).multiline_text((30, 40), lines, "black", font, spacing=24)
        paths.append(str(FOLDER / f"page-{number}.png"))
        page.save(paths[-1])
    return paths


def short_sentences() -> list[Any]:
    return [sentence for sentence in fetch.sentences() if len(sentence) < 100]


REQUESTS: dict[str, Callable[[], list[Any]]] = {
    "magika": files,
    "fastembed": batches,
    "rapidocr": pages,
    "piper": short_sentences,
}
MODELS = {"magika": 1, "fastembed": 1, "rapidocr": 3, "piper": 1}


def leaves(answer: Any) -> list[Any]:
    return [leaf for part in answer for leaf in leaves(part)] if type(answer) is list else [answer]


def error(got: Any, wanted: Any) -> float:
    """The relative L2 error of the numbers. Any other difference is an infinite one."""
    got, wanted = leaves(got), leaves(wanted)
    words = [[leaf if isinstance(leaf, str) else None for leaf in each] for each in (got, wanted)]
    if words[0] != words[1] or not wanted:
        return math.inf
    a, b = (np.array([x for x in each if not isinstance(x, str)]) for each in (got, wanted))
    return float(np.nan_to_num(np.linalg.norm(a - b) / np.linalg.norm(b), nan=math.inf))


class Running:
    """One process of an application. Its stderr goes to a file."""

    def __init__(self, name: str, label: str, prefix: list[str], request: Any) -> None:
        self.log, self.peak_mb = FOLDER / f"{name}-{label}.log", 0.0
        script = Path(__file__).with_name("programs.py")
        start = time.perf_counter()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, PYTHON, script, name, FETCHED / "fastembed"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.ask(request)
        self.first_answer_s = time.perf_counter() - start

    def ask(self, request: Any) -> tuple[float, Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise ChildProcessError(f"the program has ended: see {self.log}")
        ms, answer = json.loads(line)
        return ms, answer

    def memory_mb(self) -> float:
        now = usage.memory_mb(self.process.pid)
        self.peak_mb = max(self.peak_mb, now)
        return now

    def close(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            raise ChildProcessError(f"the program has failed: see {self.log}")


@dataclasses.dataclass
class Start:
    """What one start under `deputy exec` came to. In a pair, the application alone is first."""

    name: str
    label: str
    tuning: str
    alone_ms: float
    early_speedup: float  # Until it was ready. It is not paired, and so it is rough.
    speedup: float
    error: float
    first_answer_s: Sequence[float]
    memory_mb: Sequence[float]
    peak_mb: float
    lines: list[str]

    def is_right(self) -> bool:
        is_attached = [": Deputy is not attached" not in line for line in self.lines]
        return self.error <= MOST_ERROR and is_attached == [True] * MODELS[self.name]

    def row(self) -> str:
        cells = [
            self.name,
            self.label + self.tuning,
            f"{self.alone_ms:.0f} ms",
            f"{self.early_speedup:.1f}",
            f"{self.speedup:.2f}" + ("" if self.speedup >= LEAST_SPEEDUP else " (**slower**)"),
            f"{self.error:.1g}" if self.error else "the same",
            "{:.1f} s, {:.1f} s".format(*self.first_answer_s),
            "{:.0f} MB, {:.0f} MB".format(*self.memory_mb),
            f"{self.peak_mb:.0f} MB",
        ]
        return f"| {' | '.join(cells)} |"


HEAD = (
    "| Application | Start | A request, alone | Speed-up until ready | Speed-up then | Error | "
    "First answer: alone, with Deputy | Memory: alone, with Deputy | Peak with Deputy |\n"
    "|---|---|---|---|---|---|---|---|---|"
)


def is_tuned(name: str, label: str) -> bool:
    """Deputy is idle, and at the first start each model has the report that ends its tuning."""
    if label == "first" and len(list((FOLDER / name).glob("first-*.json"))) < MODELS[name]:
        return False
    before = usage.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return usage.cpu_seconds() - before < IDLE_SECONDS / 10


def use_until_tuned(
    ours: Running, requests: Iterator[Any], is_ready: Callable[[], bool], end: float
) -> list[tuple[Any, float, Any]]:
    """Keeps it busy half of the time, until Deputy has nothing to do even after a pause. Returns
    some of the requests, with their times and answers."""
    answered: list[tuple[Any, float, Any]] = []
    idle_requests = 0
    while idle_requests < FEWEST_REQUESTS and time.perf_counter() < end:
        request = next(requests)
        ms, answer = ours.ask(request)
        answered.append((request, ms, answer))
        ours.memory_mb()
        time.sleep(REVIEW_SECONDS if idle_requests == FEWEST_REQUESTS // 2 else ms / 1000)
        looks = idle_requests in (0, FEWEST_REQUESTS // 2, FEWEST_REQUESTS - 1)
        idle_requests = idle_requests + 1 if not looks or is_ready() else 0
    return random.Random(0).sample(answered, min(len(answered), FEWEST_REQUESTS))


def take_turns(
    alone: Running, ours: Running, requests: Iterator[Any], seconds: float
) -> tuple[list[float], list[float], float]:
    """Each one's milliseconds for the same requests, and the worst error."""
    times: dict[Running, list[float]] = {alone: [], ours: []}
    end, worst = time.perf_counter() + seconds, 0.0
    while time.perf_counter() < end or len(times[ours]) < timing.FEWEST_ROUNDS:
        request, answers = next(requests), {}
        for each in (alone, ours) if len(times[ours]) % 2 else (ours, alone):
            time.sleep(PAUSE_SECONDS)
            ms, answers[each] = each.ask(request)
            times[each].append(ms)
        worst = max(worst, error(answers[ours], answers[alone]))
    return times[alone], times[ours], worst


def under_deputy(name: str, label: str) -> list[str]:
    files = [f"--cache-dir={FOLDER / name}/cache", f"--report={FOLDER / name}/{label}-%n.json"]
    return [str(CHECKOUT / "build" / "bin" / "deputy"), "exec", *files, "--"]


def measure(name: str, label: str, settings: argparse.Namespace) -> Start:
    requests = itertools.cycle(REQUESTS[name]())
    first = next(requests)
    with (
        contextlib.closing(Running(name, "alone", [], first)) as alone,
        contextlib.closing(Running(name, label, under_deputy(name, label), first)) as ours,
    ):
        start = time.perf_counter()
        end = start + settings.tune_seconds * (1 if label == "first" else 0.5)
        used = use_until_tuned(ours, requests, lambda: is_tuned(name, label), end)
        state = "ready" if time.perf_counter() < end else "still tuning"
        tuning = f", {state} after {time.perf_counter() - start:.0f} s"
        alone_ms, ours_ms, worst = take_turns(alone, ours, requests, settings.seconds)
        memory = alone.memory_mb(), ours.memory_mb()
        # The answers from before the timing must be right too.
        errors, early_ms = [], 0.0
        for request, _, answer in used:
            ms, wanted = alone.ask(request)
            errors.append(error(answer, wanted))
            early_ms += ms
            time.sleep(ms / 1000)
    return Start(
        name,
        label,
        tuning,
        statistics.median(alone_ms),
        early_ms / sum(ms for _, ms, _ in used),
        timing.ratio(alone_ms, ours_ms),
        max([worst, *errors]),
        (alone.first_answer_s, ours.first_answer_s),
        memory,
        ours.peak_mb,
        re.findall(r"^deputy: (?!warning: ).*", ours.log.read_text(), re.MULTILINE),
    )


def prepare(name: str) -> None:
    """The application downloads its model, and its files come into the system's cache."""
    Running(name, "alone", [], REQUESTS[name]()[0]).close()


def starts_of(name: str, settings: argparse.Namespace) -> list[Start]:
    kept = FOLDER / name / f"results-{build_stamp([settings.tune_seconds, settings.seconds])}.json"
    if kept.exists() and not settings.again:
        return [Start(**fields) for fields in json.loads(kept.read_text())]
    shutil.rmtree(kept.parent, ignore_errors=True)
    kept.parent.mkdir()
    prepare(name)
    starts = [measure(name, label, settings) for label in ("first", "second")]
    kept.write_text(json.dumps(list(map(dataclasses.asdict, starts)), indent=1))
    return starts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--applications", nargs="+", choices=REQUESTS, default=list(REQUESTS), help="to run")
    add("--tune-seconds", type=float, default=480, help="the longest to wait for the plans")
    add("--seconds", type=float, default=10, help="of timing, for each start")
    add("--prepare", action="store_true", help="only download, which needs no quiet machine")
    add("--again", action="store_true", help="measure even what this build has results for")
    add("--publish", action="store_true", help="put the table into docs/performance.md")
    settings = parser.parse_args()
    if settings.publish and set(settings.applications) != set(REQUESTS):
        parser.error("--publish needs all of the applications")
    return settings


def main() -> int:
    settings = parse_arguments()
    for variable in [variable for variable in os.environ if variable.startswith("DEPUTY_")]:
        del os.environ[variable]
    FOLDER.mkdir(parents=True, exist_ok=True)
    if settings.prepare:
        for name in settings.applications:
            prepare(name)
        return 0
    print(HEAD)
    starts = []
    for name in settings.applications:
        for start in starts_of(name, settings):
            starts.append(start)
            print(start.row(), *(f"    {line}" for line in start.lines), sep="\n", flush=True)
    if settings.publish:
        publish_table("bench-applications", "\n".join([HEAD, *(start.row() for start in starts)]))
    failed = sum(not start.is_right() for start in starts)
    print(f"{len(starts) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
