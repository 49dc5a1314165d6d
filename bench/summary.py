"""The corpus benchmark's results as tables and as a plot."""

import math
import re
from collections import Counter
from collections.abc import Callable
from html import escape
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from .timing import ratio

Row = dict[str, Any]

BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"
# Deputy's other forms. A row lacks one that would be the same as "deputy".
FIRST_START, CPU_ONLY = "deputy/first start", "deputy/cpu only"


class Targets(NamedTuple):
    """Deputy's least speeds."""

    against_host: float | None = None
    median: float | None = None
    against_best: float | None = None


WITH_VNNI = {1: Targets(1.5, 1.2, 1.17), 2: Targets(against_best=1.1)}
WITHOUT_VNNI = {1: Targets(against_best=1.1), 2: Targets(against_best=1.05)}


def speed(row: Row, engine: str, against: str) -> float:
    engines = row["engines"]
    return ratio(engines[against]["rounds_ms"], engines.get(engine, engines["deputy"])["rounds_ms"])


def best_peer(row: Row) -> str:
    peers = {name: e for name, e in row["engines"].items() if not name.startswith("deputy")}
    right = [name for name, e in peers.items() if e.get("right")]
    return str(max(right, key=lambda name: speed(row, name, "host")))


def is_slower(row: Row, than: str, share: float, ms: float) -> bool:
    """Whether Deputy takes longer than an engine by over that share of its time, plus `ms`."""
    other_ms: float = row["engines"][than]["ms"]
    return other_ms / speed(row, "deputy", than) > (1 + share) * other_ms + ms


def is_right(row: Row) -> bool:
    return all(e["right"] for name, e in row["engines"].items() if name.startswith("deputy"))


def plan_text(row: Row) -> str:
    counts: Counter[str] = Counter(row["plan"])
    return ", ".join(f"{n} on {t}" if len(row["plan"]) > 1 else t for t, n in counts.items())


def headline(row: Row) -> str:
    if "problem" in row:
        return f"FAILED: {row['problem']}"
    best = best_peer(row)
    return (
        f"{speed(row, 'deputy', 'host'):5.2f} x host {speed(row, 'deputy', best):5.2f} x best"
        f" {speed(row, CPU_ONLY, 'host'):5.2f} with cpu only"
        f"  tuned in {row['tuning_seconds']:4.1f} s  {plan_text(row)}"
        + ("" if is_right(row) else "  WRONG")
    )


def _cell(engine: dict[str, Any]) -> str:
    if "ms" not in engine:
        return "the same" if "same_as" in engine else "fails"
    return f"{engine['ms']:.3g}" + ("" if engine["right"] else " **wrong**")


def table(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def _model_line(row: Row) -> list[str]:
    if "problem" in row:
        return [f"`{row['model']}`", "", "", "", "**failed**", "", "", ""]
    return [
        f"`{row['model']}`",
        *(_cell(row["engines"][e]) for e in ("host", "openvino", "openvino/float", "deputy")),
        f"{speed(row, 'deputy', 'host'):.2f}",
        f"{speed(row, 'deputy', best_peer(row)):.2f}",
        plan_text(row) or "host",
    ]


def line(label: str, result: float, target: float | None = None) -> list[str]:
    verdict = "" if target is None else f"{target}: {'met' if result >= target else '**missed**'}"
    return [label, f"{result:.3f}", verdict]


def _means(rows: list[Row], threads: int, goals: dict[int, Targets]) -> list[list[str]]:
    goal = goals.get(threads, Targets())

    def mean(engine: str) -> float:
        return geometric_mean(speed(row, engine, "host") for row in rows)

    def none_of(label: str, is_miss: Callable[[Row], bool]) -> list[str]:
        found = [f"`{row['model']}`" for row in rows if is_miss(row)]
        return [label, ", ".join(found) or "none", f"none: {'**missed**' if found else 'met'}"]

    middle = median(speed(row, "deputy", "host") for row in rows)
    against_best = geometric_mean(speed(row, "deputy", best_peer(row)) for row in rows)
    best = geometric_mean(speed(row, best_peer(row), "host") for row in rows)
    return [
        line("Deputy against the host alone", mean("deputy"), goal.against_host),
        line("The median model against the host", middle, goal.median),
        line("The mean at the first start, before Deputy has stepped aside", mean(FIRST_START)),
        *([line("The mean with no backend but `cpu`", mean(CPU_ONLY))] if threads == 1 else []),
        line("Deputy against the best right engine", against_best, goal.against_best),
        line("The best right engine against the host", best),
        none_of(
            "Slower than the best right engine by over 10% plus 50 µs",
            lambda row: is_slower(row, best_peer(row), 0.1, 0.05),
        ),
        none_of(
            "Slower than the host by over 3% plus 15 µs",
            lambda row: is_slower(row, "host", 0.03, 0.015),
        ),
        none_of("Wrong on samples that the tuner never saw", lambda row: not is_right(row)),
    ]


def measured_on(environment: dict[str, str]) -> str:
    engines = ", ".join(f"{k} {v}" for k, v in list(environment.items())[2:])
    return f"Measured on {environment['processor']} ({environment['features']}) with {engines}."


def markdown(rows: list[Row], environment: dict[str, str]) -> str:
    parts = [measured_on(environment)]
    if len({row["stamp"] for row in rows}) > 1:
        parts.append("The rows come from more than one build, or from different settings.")
    goals = WITH_VNNI if "vnni" in environment["features"] else WITHOUT_VNNI
    for threads in sorted({row["threads"] for row in rows}):
        these = [row for row in rows if row["threads"] == threads]
        timed = [row for row in these if "problem" not in row]
        parts.append(f"### {threads} thread{'s' * (threads > 1)}")
        if timed:
            title = f"Over {len(timed)} of {len(these)} models; speeds are geometric means"
            parts.append(table([title, "Result", "Target"], _means(timed, threads, goals)))
        header = ["Model", "Host, ms", "OpenVINO", "OpenVINO float", "Deputy"]
        header += ["Against host", "Against best", "Slices"]
        parts.append(table(header, [_model_line(row) for row in these]))
    parts.append("A star marks a slice that is [rewritten](rewrites.md).")
    return "\n\n".join(parts) + "\n"


def plot(rows: list[Row]) -> str:
    """For the fewest threads: a bar for Deputy and a mark for the best peer, on a log scale."""
    rows = [row for row in rows if "problem" not in row]
    threads = min((row["threads"] for row in rows), default=1)
    points = sorted(
        (
            (speed(row, "deputy", "host"), speed(row, best_peer(row), "host"), row["model"])
            for row in rows
            if row["threads"] == threads
        ),
        reverse=True,
    )
    speeds = [value for point in points for value in point[:2]]
    low, high = math.log2(min([*speeds, 1]) * 0.9), math.log2(max([*speeds, 2]) * 1.1)
    left, width, top, step = 300, 490, 52, 17
    bottom = top + step * len(points)

    def x(value: float) -> float:
        return left + width * (math.log2(value) - low) / (high - low)

    def text(at_x: float, at_y: float, words: str, anchor: str) -> str:
        return f'<text x="{at_x:.1f}" y="{at_y}" text-anchor="{anchor}">{escape(words)}</text>'

    title = f"Times as fast as the host alone, on {threads} thread{'s' * (threads > 1)}"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 30}" role="img" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<g font-size="14" font-weight="bold">{text(left, 20, title, "start")}</g>',
        f'<rect x="{left}" y="30" width="18" height="11" fill="#0072b2"/>',
        text(left + 24, 40, "Deputy", "start"),
        f'<circle cx="{left + 90}" cy="36" r="4" fill="#e69f00" stroke="#222"/>',
        text(left + 100, 40, "the best single engine that answers rightly", "start"),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        shapes.append(f'<path d="M{x(2**power):.1f} {top}V{bottom}" stroke="#ccc"/>')
        shapes.append(text(x(2**power), bottom + 16, f"{2**power:g}", "middle"))
    for place, (ours, best, name) in enumerate(points):
        y = top + step * place
        start, end = sorted((x(1), x(ours)))
        shapes += [
            text(left - 48, y + 12, name, "end"),
            f'<rect x="{start:.1f}" y="{y + 2}" width="{end - start:.1f}" height="12" '
            'fill="#0072b2"/>',
            f'<circle cx="{x(best):.1f}" cy="{y + 8}" r="4" fill="#e69f00" stroke="#222"/>',
            '<g fill="#0072b2">' + text(left - 6, y + 12, f"{ours:.2f}", "end") + "</g>",
        ]
    return "\n".join([*shapes, "</svg>\n"])


def publish(text: str, svg: str, docs: Path) -> None:
    """Replaces the marked part of performance.md, or adds it at the end."""
    (docs / "performance.svg").write_text(svg)
    page = docs / "performance.md"
    part = f"{BEGIN}\n![Each model's speed against its host](performance.svg)\n\n{text}{END}"
    old = page.read_text() if page.exists() else "# Performance\n"
    new, found = re.subn(f"{BEGIN}.*{END}", lambda _: part, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n{part}\n")
