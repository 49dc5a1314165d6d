"""A named backend that gets no node: the report says why, and what to try."""

import json

import pytest

from trials import Trial, chain

LIMITS = {"max_latency_ms": 1000, "max_error": 0.001}
NO_FLOATS = {"backends": "sim:ethos-u55"}


@pytest.mark.parametrize(
    ("options", "code", "text", "remedy"),
    [
        (NO_FLOATS, "hardware", "has no float32", "--quantize int8 with --samples"),
        ({"sim.launch_us": 1e5}, "faster", "no plan with it is clearly", "--policy coverage"),
        ({"faults": "refuse"}, "unsupported", "injected refusal", "`deputy inspect`"),
        ({"faults": "refuse", "rewrites": "off"}, "unsupported", "refusal", "--rewrites on"),
        ({"faults": "error in=compile"}, "compile_failed", "injected", "`deputy conform`"),
        ({"faults": "zero"}, "inaccurate", "error", "--samples DIR"),
        ({"backends": "sim=delegate:/no/such.so"}, "unusable", "/no/such.so", "`deputy backends`"),
    ],
)
def test_it_is_explained_and_no_limit_is_met_for_it(options, code, text, remedy):
    trial = Trial(chain(2), **LIMITS, **options).call().settle()
    assert set(trial.targets) == {"cpu"}
    unused = trial.report["backends"][1]["unused"]
    assert unused["code"] == code and text in unused["text"] and remedy in unused["remedy"]
    assert [limit["met"] for limit in trial.report["limits"]] == [None, None]
    assert all("the CPU's alone" in limit["note"] for limit in trial.report["limits"])
    assert not trial.events("limit_missed")


def test_a_limit_that_even_the_cpu_misses_is_missed():
    trial = Trial(chain(2), max_latency_ms=1e-6, **NO_FLOATS).call().settle()
    assert trial.report["limits"][0]["met"] is False


def test_the_backend_that_has_the_nodes_meets_the_limits():
    trial = Trial(chain(2), backends="a=sim:ideal,b=sim:ideal", policy="coverage", **LIMITS).call()
    _, first, second = trial.report["backends"]
    assert "unused" not in first and second["unused"]["remedy"] == "list this backend first"
    assert [limit["met"] for limit in trial.report["limits"]] == [True, True]


def test_a_real_device_that_lost_leaves_the_limits_met():
    trial = Trial(chain(2), backends="onnxruntime", pin="op:*=cpu", **LIMITS).call()
    assert trial.report["backends"][1]["unused"]["code"] == "faster"
    assert [limit["met"] for limit in trial.report["limits"]] == [True, True]


@pytest.mark.parametrize("options", [{"backends": ""}, {"policy": "cpu", **NO_FLOATS}])
def test_nothing_is_said_where_no_backend_was_asked_for(options):
    report = Trial(chain(2), tolerance=0.01, max_latency_ms=1000, **options).call().report
    assert not any("unused" in backend for backend in report["backends"])
    assert report["limits"][0]["met"] is True


def test_deputy_plan_prints_it_and_inspect_claims_no_race(cli, tmp_path):
    path, stored = tmp_path / "model.tflite", tmp_path / "report.json"
    path.write_bytes(chain(2))
    text = cli("plan", path, "--backends=sim:ethos-u55", "--max-latency-ms=1000").stdout
    assert "No node is on sim: the device has no float32\n  Try: --quantize int8" in text
    assert "max_latency_ms=1000 is NOT VERIFIED: no backend that was named has a node" in text
    cli("inspect", path, "--backends=sim:ideal", f"--report={stored}")
    assert "unused" not in json.loads(stored.read_text())["backends"][1]
