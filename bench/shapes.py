"""Drives models whose inputs vary in length, on a simulated NPU and under default settings.

It gives the share of calls that a plan serves and how soon, whether the answers are the host's, and
on real engines the speed beside the host alone and OpenVINO called directly.
"""

import argparse
import itertools
import json
import re
import sys
import tempfile
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import openvino

from . import WORK, peers, publish_table, timing
from .applications import APPLICATIONS, Application, Engine, Feeds, OnnxRuntime, answer
from .models import Array

SETTINGS: dict[str, dict[str, object]] = {"sim:ideal": {"backends": "sim:ideal"}, "default": {}}
WANTED_SHARE = 0.9
RECENT_CALLS = 40
QUIET_SECONDS = 15  # With no tuning for this long, the share is taken as final.
UNSEEN = 500  # Requests from this number on are for judging and timing.
FEWEST_REQUESTS = 3


class OpenVino:
    """It is compiled once, with the model's shapes left open."""

    def __init__(self, path: Path, threads: int) -> None:
        properties = {"INFERENCE_NUM_THREADS": threads, **peers.OPENVINO_THREADING}
        self._request = (
            openvino.Core().compile_model(path, "CPU", properties).create_infer_request()
        )

    def __call__(self, feeds: Feeds) -> list[Array]:
        return list(self._request.infer(feeds, share_inputs=True).to_tuple())


@dataclass
class Row:
    name: str
    setting: str
    share: float = 0
    seconds: float | None = None  # Until a plan served the wanted share of recent calls.
    compiles: int = 0
    errors: dict[str, float] = field(default_factory=dict)  # Each engine's worst.
    tolerance: float = 0
    speeds: dict[str, float] = field(default_factory=dict)  # The host's time over each engine's.

    def misses(self) -> list[str]:
        found = {"answers": self.errors["deputy"] > self.tolerance}
        if self.setting == "default":
            rival = self.speeds.get("openvino", 0)
            is_right = self.errors.get("openvino", 0) <= self.tolerance
            found["speed"] = self.speeds["deputy"] < 0.98  # Pairing is good to 2%.
            found["OpenVINO"] = is_right and rival > max(1, 1.05 * self.speeds["deputy"])
        else:
            found["share"] = self.seconds is None or self.share < WANTED_SHARE
        return [target for target, is_missed in found.items() if is_missed]

    def _speed(self, engine: str) -> str:
        if engine not in self.speeds:
            return "cannot run it" if self.speeds else ""
        return f"{self.speeds[engine]:.2f}{' wrong' * (self.errors[engine] > self.tolerance)}"

    def __str__(self) -> str:
        same = self.errors["deputy"] == 0
        cells = (
            f"`{self.name}`",
            self.setting,
            f"{self.share:.0%}",
            "" if self.seconds is None else f"{self.seconds:.0f} s",
            str(self.compiles),
            "the same" if same else f"{self.errors['deputy']:.1e}",
            self._speed("deputy"),
            self._speed("openvino"),
            f"**missed:** {', '.join(self.misses())}" if self.misses() else "met",
        )
        return f"| {' | '.join(cells)} |"


HEADING = (
    "| Model | Settings | Calls planned | 90% after | Compilations | Error | Deputy's speed-up "
    "| OpenVINO's | Targets |\n|---|---|---|---|---|---|---|---|---|"
)


def counts(ours: OnnxRuntime) -> tuple[int, int]:
    """The calls so far, and those that a plan answered. Metrics cost far less than a report."""
    text = ours.model.session.metrics()
    found = dict(re.findall(r"^deputy_(\w+)_total\S* (\S+)$", text, re.MULTILINE))
    return int(float(found["runs"])), int(float(found["planned_runs"]))


def share_between(before: tuple[int, int], after: tuple[int, int]) -> float:
    return (after[1] - before[1]) / max(after[0] - before[0], 1)


def serve(application: Application, ours: OnnxRuntime, seconds: float) -> float | None:
    """Calls without a pause until tuning is over. Gives how soon plans served the wanted share."""
    start = last_tuning = time.perf_counter()
    reached = None
    recent = deque([counts(ours)], maxlen=RECENT_CALLS + 1)
    requests = (application.request(ours, n % UNSEEN) for n in itertools.count())
    for _ in itertools.chain.from_iterable(requests):
        now = time.perf_counter()
        recent.append(counts(ours))
        is_served = share_between(recent[0], recent[-1]) >= WANTED_SHARE
        if reached is None and len(recent) > RECENT_CALLS and is_served:
            reached = now - start
        last_tuning = last_tuning if ours.model.session.tuned else now
        if now - start > seconds or now - last_tuning > (1 if reached else QUIET_SECONDS):
            break
    return reached


def worst_errors(
    application: Application, engines: dict[str, Engine], seconds: float
) -> dict[str, float]:
    errors = dict.fromkeys(engines, 0.0)
    end = time.perf_counter() + seconds
    for done in itertools.count():
        if done >= FEWEST_REQUESTS and time.perf_counter() > end:
            break
        request = partial(application.request, number=UNSEEN + done, repeatable=True)
        answers = {name: answer(request(engine)) for name, engine in engines.items()}
        for name, got in answers.items():
            errors[name] = max(errors[name], application.error(got, answers["host"]))
    return errors


def speeds(
    application: Application, engines: dict[str, Engine], seconds: float
) -> dict[str, float]:
    """The engines take turns call by call. Each figure is the median over the requests."""
    names = list(engines)
    spent: dict[str, list[float]] = {name: [] for name in names}
    end = time.perf_counter() + seconds
    for done in itertools.count():
        if done >= FEWEST_REQUESTS and time.perf_counter() > end:
            break
        requests = {name: application.request(engines[name], UNSEEN + done) for name in names}
        total = dict.fromkeys(names, 0.0)
        while requests:
            names.append(names.pop(0))  # Each takes its turn at going first.
            for name in names:
                time.sleep(timing.PAUSE_SECONDS)
                start = time.perf_counter()
                if next(requests[name], "ended"):
                    del requests[name]
                total[name] += time.perf_counter() - start
        for name in names:
            spent[name].append(total[name])
    return {name: timing.ratio(spent["host"], spent[name]) for name in names}


def rivals(application: Application, threads: int) -> dict[str, Engine]:
    try:
        engine = OpenVino(application.path, threads)
        answer(application.request(engine, 0))
    except RuntimeError as error:
        print(f"OpenVINO: {peers.failure(error)['problem']}", file=sys.stderr)
        return {}
    return {"openvino": engine}


def measure(name: str, setting: str, arguments: argparse.Namespace) -> Row:
    application = APPLICATIONS[name]()
    given = dict(option.split("=", 1) for option in arguments.option)
    with tempfile.TemporaryDirectory() as cache:
        options = {"threads": arguments.threads, "cache_dir": cache, **SETTINGS[setting], **given}
        ours = OnnxRuntime(application.path, options, arguments.threads)
        row = Row(name, setting, tolerance=application.tolerance)
        row.seconds = serve(application, ours, arguments.seconds)
        host = OnnxRuntime(application.path, None, arguments.threads)
        engines: dict[str, Engine] = {"host": host, "deputy": ours}
        is_timed = setting == "default"
        engines |= rivals(application, arguments.threads) if is_timed else {}
        before = counts(ours)
        paired = speeds(application, engines if is_timed else {"host": ours}, arguments.timing)
        row.share, row.speeds = share_between(before, counts(ours)), paired if is_timed else {}
        row.errors = worst_errors(application, engines, arguments.timing / 2)
        report = ours.model.report()
    row.compiles = report["counters"]["compiles"]
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / f"{name}-{setting.replace(':', '-')}.json").write_text(json.dumps(report, indent=1))
    return row


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS), help="to drive")
    add("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS), help="to drive under")
    add("--threads", type=int, default=1, help="for every engine")
    add("--seconds", type=float, default=120, help="the longest to wait for a plan")
    add("--timing", type=float, default=10, help="seconds of calls that are counted and timed")
    add("--option", action="append", default=[], metavar="KEY=VALUE", help="for Deputy")
    add("--publish", action="store_true", help="put the table into docs/performance.md")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    print(HEADING, flush=True)
    rows = []
    for name, setting in itertools.product(arguments.models, arguments.settings):
        rows.append(timing.in_child(partial(measure, name, setting, arguments)))
        print(rows[-1], flush=True)
    print(f"\nEach run's report is in {WORK}.")
    if arguments.publish:
        publish_table("bench-shapes", "\n".join([HEADING, *map(str, rows)]))
    sys.exit(any(row.misses() for row in rows))


if __name__ == "__main__":
    main()
