"""A session's report as typed objects. docs/report.md gives the meaning of each field.

A field that the JSON lacks, or has with another type, takes its default: None for a figure.
"""

import dataclasses
import functools
import html
import json
import os
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _library

_SCHEMA = 1


@dataclass(frozen=True)
class Tensor:
    name: str = ""
    type: str = ""
    shape: tuple[int | None, ...] | None = None


@dataclass(frozen=True)
class Signature:
    name: str = ""
    subgraph: int = 0
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class Model:
    name: str = ""
    format: str = ""
    fingerprint: str = ""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    signature: str | None = None
    signatures: tuple[Signature, ...] = ()


@dataclass(frozen=True)
class Figures:
    latency_ms: float | None = None
    cpu_latency_ms: float | None = None
    power_mw: float | None = None
    memory_mb: float | None = None
    source: str | None = None


@dataclass(frozen=True)
class Summary(Figures):
    recent_calls: int = 0
    planned_share: float | None = None
    speedup: float | None = None
    speedup_source: str | None = None
    loaded_memory_mb: float | None = None


@dataclass(frozen=True)
class Unused:
    code: str = ""
    text: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Backend:
    name: str = ""
    kind: str = ""
    usable: bool = False
    problem: str | None = None
    device: str | None = None
    version: str | None = None
    source: str | None = None
    targets: tuple[str, ...] = ()
    unused: Unused | None = None


@dataclass(frozen=True)
class Candidate:
    name: str = ""
    slices: int | None = None
    latency_ms: float | None = None
    source: str | None = None
    error: float | None = None
    chosen: bool = False
    note: str = ""
    power_mw: float | None = None


@dataclass(frozen=True)
class OutputAccuracy:
    name: str = ""
    error: float | None = None
    floor: float | None = None
    budget: float | None = None
    cosine: float | None = None
    max_abs: float | None = None
    top1_agreement: float | None = None
    role: str = "output"


@dataclass(frozen=True)
class Accuracy:
    real_samples: int = 0
    synthetic_samples: int = 0
    outputs: tuple[OutputAccuracy, ...] = ()
    judged_on: str | None = None


@dataclass(frozen=True)
class Truth:
    problem: str | None = None
    measure: str | None = None
    output: str | None = None
    samples: int = 0
    host: float | None = None
    plan: float | None = None


@dataclass(frozen=True)
class Copy:
    tensor: str = ""
    bytes: int = 0
    reason: str = ""


@dataclass(frozen=True)
class Region(Figures):
    region: int = 0
    subgraph: int = 0
    state: str = ""
    shapes: Any = None
    shape_count: int = 0
    origin: str | None = None
    provisional: bool = False
    power_source: str | None = None
    candidates: tuple[Candidate, ...] = ()
    accuracy: Accuracy = Accuracy()
    truth: Truth | None = None
    node_times: dict[str, str] = field(default_factory=dict)
    copies: tuple[Copy, ...] = ()
    turns: float | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Slice:
    region: int = 0
    target: str = ""
    nodes: tuple[int, ...] = ()
    latency_ms: float | None = None
    power_mw: float | None = None
    memory_mb: float | None = None
    source: str | None = None
    input_bytes: int | None = None
    output_bytes: int | None = None
    with_previous: bool = False


@dataclass(frozen=True)
class Reason:
    code: str = ""
    text: str = ""


@dataclass(frozen=True)
class NodeError:
    relative: float | None = None
    cosine: float | None = None
    max_abs: float | None = None


@dataclass(frozen=True)
class Verdict(Reason):
    """How one node fares on one target."""

    filter: str | None = None
    latency_ms: float | None = None
    power_mw: float | None = None
    utilization: float | None = None
    cycles: int | None = None
    memory_mb: float | None = None
    own_error: NodeError | None = None
    inherited_error: NodeError | None = None


@dataclass(frozen=True)
class Node:
    subgraph: int = 0
    index: int = 0
    name: str = ""
    op: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    macs: float | None = None
    weight_bytes: int | None = None
    region: int | None = None
    target: str = ""
    latency_ms: float | None = None
    power_mw: float | None = None
    rewrites: tuple[str, ...] = ()
    reason: Reason = Reason()
    targets: dict[str, Verdict] = field(default_factory=dict)


@dataclass(frozen=True)
class Body:
    subgraph: int = 0
    parent: int = 0
    node: int = 0
    role: str = ""
    repeats: bool = False


@dataclass(frozen=True)
class Arm:
    calls: int = 0
    latency_ms: float | None = None
    fallbacks: int = 0
    error: float | None = None


@dataclass(frozen=True)
class Rollout:
    arm: str = ""
    rolled_back: str | None = None
    baseline: Arm = Arm()
    candidate: Arm = Arm()


@dataclass(frozen=True)
class Limit:
    name: str = ""
    limit: float | None = None
    value: float | None = None
    met: bool | None = None
    note: str | None = None


@dataclass(frozen=True)
class Advice:
    region: int = 0
    target: str = ""
    op: str = ""
    nodes: Any = None
    gain_ms: float | None = None
    text: str = ""
    rewrite: str | None = None


@dataclass(frozen=True)
class Event:
    kind: str = ""
    level: str | None = None
    target: str | None = None
    text: str = ""
    count: int = 1
    time_ms: float | None = None
    last_ms: float | None = None


@dataclass(frozen=True)
class Counters:
    runs: int = 0
    planned_runs: int = 0
    fallbacks: int = 0
    compiles: int = 0
    loads: int = 0
    measurements: int = 0
    blame_trials: int = 0
    checks: int = 0
    spot_checks: int = 0
    worker_restarts: int = 0
    copied_bytes: int = 0
    remote_runs: int = 0


@dataclass(frozen=True, repr=False)
class Report:
    """What ran where and why. `print` gives the short text, and a notebook shows the page."""

    version: str = ""
    model: Model = Model()
    host: str = ""
    processor: str = ""
    policy: str = ""
    threads: int | None = None
    tuned: bool | None = None
    summary: Summary = Summary()
    backends: tuple[Backend, ...] = ()
    regions: tuple[Region, ...] = ()
    slices: tuple[Slice, ...] = ()
    nodes: tuple[Node, ...] = ()
    limits: tuple[Limit, ...] = ()
    advice: tuple[Advice, ...] = ()
    events: tuple[Event, ...] = ()
    counters: Counters = Counters()
    schema: int = _SCHEMA
    bodies: tuple[Body, ...] = ()
    rollout: Rollout | None = None
    _json: str = field(default=json.dumps({"schema": _SCHEMA}), compare=False)

    @classmethod
    def from_json(cls, text: str) -> "Report":
        """Raises ValueError unless `text` is a report that this release can read."""
        data = json.loads(text)
        if not isinstance(data, dict) or data.get("schema") != _SCHEMA:
            raise ValueError(f"this is not a Deputy report with schema {_SCHEMA}")
        report: Report = _convert({**data, "_json": text}, cls)
        return report

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        return cls.from_json(Path(path).read_text(encoding="utf-8-sig"))

    def to_json(self) -> str:
        """The JSON that the report was made from, with any fields that are not known here."""
        return self._json

    def to_html(self) -> str:
        return _library.render(self._json, "html")

    def __str__(self) -> str:
        return _library.render(self._json, "text")

    def __repr__(self) -> str:
        return (
            f"<Report of {self.model.name!r}: {len(self.nodes)} nodes, {len(self.slices)} slices>"
        )

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and script apart from the notebook's.
        return (
            '<iframe title="Deputy report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 800px; border: 0" srcdoc="{html.escape(self.to_html())}">'
            "</iframe>"
        )


_MISTYPED = object()


@functools.cache
def _fields_of(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _convert(value: object, kind: Any) -> Any:
    """`value` as the annotation `kind`, or _MISTYPED."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:  # Always `SOMETHING | None`.
        return None if value is None else _convert(value, parts[0])
    if origin is tuple and isinstance(value, list):
        items = (_convert(item, parts[0]) for item in value)
        return tuple(item for item in items if item is not _MISTYPED)
    if origin is dict and isinstance(value, dict):
        return _convert_members(value, dict.fromkeys(value, parts[1]))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return kind(**_convert_members(value, _fields_of(kind)))
    if kind is float and type(value) is int:
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    return value if kind is Any or type(value) is kind else _MISTYPED


def _convert_members(members: dict[str, object], kinds: dict[str, Any]) -> dict[str, Any]:
    pairs = ((key, _convert(value, kinds[key])) for key, value in members.items() if key in kinds)
    return {key: value for key, value in pairs if value is not _MISTYPED}
