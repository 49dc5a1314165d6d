"""What the benchmarks of targets share: a figure, their settings, and a started model."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hosts

from . import models, timing
from .models import Model

BEGIN, END = "<!-- make bench-targets: begin -->", "<!-- make bench-targets: end -->"


@dataclass
class Figure:
    label: str
    value: float
    unit: str
    bound: float
    is_least: bool = False  # The target is a floor, and not a ceiling.

    @property
    def is_met(self) -> bool:
        return self.value >= self.bound if self.is_least else self.value <= self.bound

    def _amount(self, value: float) -> str:
        return f"{f'{value:,.0f}' if abs(value) >= 100 else f'{value:.3g}'} {self.unit}".strip()

    def cells(self) -> tuple[str, str, str]:
        side = "at least" if self.is_least else "at most"
        return self.label, self._amount(self.value), f"{side} {self._amount(self.bound)}"

    def __str__(self) -> str:
        label, result, target = self.cells()
        return f"{label:72} {result:>10}  {target:18} {'met' if self.is_met else 'MISSED'}"


@dataclass
class Settings:
    models: str
    rounds: int
    tune_seconds: float
    nodes: int
    sizes: list[int]

    def chosen(self, usual: str) -> Iterator[Model]:
        for name in models.names({"": usual, "all": ""}.get(self.models, self.models)):
            model = Model.named(name)
            timing.in_child(model.write_samples)
            yield model


def started(model: Model, options: dict[str, object] | None) -> tuple[Any, timing.Call]:
    engine = hosts.load(model.path, options)
    call: timing.Call = engine.bind(model.held_out()[0])
    call()
    return engine, call


def compare(settings: Settings, new: timing.Call, old: timing.Call) -> tuple[float, float]:
    """The milliseconds of each, the first by way of the paired ratio."""
    times = timing.paired({"new": new, "old": old}, settings.rounds, seconds=5)
    old_ms = statistics.median(times["old"])
    return old_ms * timing.ratio(times["new"], times["old"]), old_ms


def publish(results: dict[str, list[Figure]], page: Path) -> None:
    """Puts each benchmark's rows into the page's table, and keeps those of the ones not run."""
    before, _, rest = page.read_text().partition(BEGIN)
    old, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} lacks the lines {BEGIN} and {END}")
    rows: dict[str, list[str]] = {}
    for row in re.finditer(r"^\| `(.+?)` \|.*", old, flags=re.MULTILINE):
        rows.setdefault(row[1], []).append(row[0])
    for title, figures in results.items():
        rows[title] = [
            f"| `{title}` | {' | '.join(f.cells())}: {'met' if f.is_met else '**missed**'} |"
            for f in figures
        ]
    lines = ["| Benchmark | Measure | Result | Target |", "|---|---|---|---|"]
    lines += [row for kept in rows.values() for row in kept]
    page.write_text("\n".join([before + BEGIN, *lines, END + after]))
