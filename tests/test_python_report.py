"""Python's Report has every field that docs/report.md describes, and all that real reports hold."""

import dataclasses
import json
import re
import typing

import numpy as np
import pytest

import flow_models
import hosts
import test_control_flow
import test_signatures
from npu_deputy import report as typed

PAGE = (hosts.CHECKOUT / "docs" / "report.md").read_text()
SECTIONS = {
    "Top level": typed.Report,
    "The headline": typed.Summary,
    "Regions": typed.Region,
    "Slices": typed.Slice,
    "Nodes": typed.Node,
}
# The words in backticks that are values, options or commands, where they stand among fields.
NO_FIELDS = {
    *("null", "cpu", "host", "measured", "estimated", "simulated", "estimate"),
    *("then_branch", "body", "shadow", "warning", "info", "mixed", "output", "choice", "feed"),
    *("error", "top1", "miou", "max_accuracy_drop"),
}


def classes_in(kind):
    found = {kind} if dataclasses.is_dataclass(kind) else set()
    parts = typing.get_type_hints(kind).values() if found else typing.get_args(kind)
    return found.union(*map(classes_in, parts))


def fields_in(kind):
    """Its fields, and those of everything inside it."""
    return {field.name for each in classes_in(kind) for field in dataclasses.fields(each)}


def names(text):
    return re.findall(r"`([a-z][a-z0-9_]*)`", text)


@pytest.mark.parametrize(("title", "kind"), SECTIONS.items())
def test_every_documented_field_is_there(title, kind):
    section = PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]
    own = typing.get_type_hints(kind)
    table = re.search(r"^\| Field.*\n.*\n((?:\|.*\n)+)", section, re.M)
    rows = [row.split("|")[1:3] for row in table[1].splitlines()] if table else [(section, "")]
    assert len(rows) > 3 or len(names(section)) > 3
    for first, meaning in rows:
        assert set(names(first)) - (set() if table else NO_FIELDS) <= own.keys(), first
        if inner := fields_in(own[names(first)[0]]):
            assert set(names(meaning)) - NO_FIELDS <= inner | own.keys(), first


def check_holds(value, data, path="report"):
    if isinstance(data, dict):
        for key, item in data.items():
            member = value[key] if isinstance(value, dict) else getattr(value, key)
            check_holds(member, item, f"{path}.{key}")
    elif isinstance(data, list):
        for member, item in zip(value, data, strict=True):
            check_holds(member, item, path)
    else:
        assert value == data or (data is None and not value), path


def test_real_reports_lose_nothing(cli, tmp_path):
    options = {"backends": "sim:ideal,provider:unheard", "policy": "coverage", "planning": "wait"}
    options |= {"max_error": 0.01, "layer_errors": True, "candidate": "max_error=0.02"}
    model = hosts.load(flow_models.onnx_model(test_control_flow.MERGED), options)
    model.run(flow_models.feeds(np.random.default_rng(0)))
    (tmp_path / "model.tflite").write_bytes(test_signatures.three_signatures())
    cli("plan", "model.tflite", "--policy", "cpu", "--report", "report.json", cwd=tmp_path)

    first, second = model.session.report(), typed.Report.load(tmp_path / "report.json")
    assert first.bodies and first.rollout and first.limits and second.model.signatures
    for report in (first, second):
        check_holds(report, json.loads(report.to_json()))
