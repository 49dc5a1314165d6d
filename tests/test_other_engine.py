"""The other format's CPU engine, as a default backend and by name."""

import json
import subprocess
import sys

import pytest

import hosts
import onnx_models
from trials import Trial, chain

DEFAULTS = {"backends": "", "openvino.library": "/no/such/library.so"}
BOTH = pytest.mark.parametrize(
    ("model", "engine"),
    [(chain(), "onnxruntime"), (onnx_models.convnet(), "xnnpack")],
    ids=["tflite", "onnx"],
)


def listed(trial, name):
    return next(each for each in trial.report["backends"] if each["name"] == name)


def verdicts(trial, engine):
    return [node["targets"][engine] for node in trial.report["nodes"]]


@BOTH
def test_by_name_it_serves_the_model_in_translation(model, engine):
    trial = Trial(model, backends=engine, policy="coverage").serve()
    assert set(trial.targets) == {engine}
    assert all("translation" in node["rewrites"] for node in trial.report["nodes"])
    assert trial.counters["fallbacks"] == 0


@BOTH
def test_by_default_it_gets_one_timing_and_the_models_own_engine_is_not_listed(model, engine):
    trial = Trial(model, **DEFAULTS).call().settle()
    names = [each["name"] for each in trial.report["backends"]]
    assert [name for name in names if name in ("xnnpack", "onnxruntime")] == [engine]
    assert listed(trial, engine)["usable"]
    # Which of the two holds depends on a race.
    if verdicts(trial, engine)[0]["code"] == "passed_over":
        assert all("no faster than on cpu" in each["text"] for each in verdicts(trial, engine))
        assert engine not in trial.region["node_times"]
        assert not any(engine in each["name"] for each in trial.region["candidates"])
    else:
        assert all(each["latency_ms"] > 0 for each in verdicts(trial, engine))


def test_a_pin_counts_as_naming_it():
    trial = Trial(onnx_models.convnet(), pin="op:Conv=xnnpack", **DEFAULTS).call().settle()
    assert {n["target"] for n in trial.report["nodes"] if n["op"] == "Conv"} == {"xnnpack"}


def test_coverage_does_not_fall_to_it():
    trial = Trial(chain(), policy="coverage", **DEFAULTS).call().settle()
    assert "onnxruntime" not in trial.targets
    assert {each["code"] for each in verdicts(trial, "onnxruntime")} == {"passed_over"}


@pytest.mark.parametrize(("width", "is_large"), [(800, False), (2400, True)])
def test_only_large_weights_are_not_copied_for_it(width, is_large):
    b = onnx_models.Builder()
    model = b.finish(b.op("MatMul", b.input([1, width]), b.weights(width, width)))
    trial = Trial(model, **DEFAULTS).call().settle()
    assert ("large weights" in str(verdicts(trial, "xnnpack"))) == is_large
    assert (trial.counters["compiles"] == 0) == is_large


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"rewrites": "off"}, "rewrites=off forbids translating"),
        ({"isolation": "none"}, "never loaded into the application's process"),
        ({"litert_library": "/no/such/library.so"}, "/no/such/library.so"),
    ],
)
def test_it_is_left_out_without_a_warning(options, problem):
    trial = Trial(onnx_models.convnet(), **DEFAULTS, **options).call(2).settle()
    assert problem in listed(trial, "xnnpack")["problem"]
    assert [event for event in trial.report["events"] if event["level"] != "info"] == []


@pytest.mark.parametrize(("isolation", "target"), [("process", "xnnpack"), ("none", "cpu")])
def test_the_application_never_maps_the_second_engine(tmp_path, isolation, target):
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_models.convnet().SerializeToString())
    options = {"backends": "xnnpack", "policy": "coverage", "planning": "wait"}
    program = f"""
import json, hosts
model = hosts.load({str(path)!r}, dict({options!r}, isolation={isolation!r}))
for seed in range(10):
    model.run(model.random_inputs(seed))
print(json.dumps([model.report()["slices"][0]["target"], open("/proc/self/maps").read()]))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=hosts.CHECKOUT / "tests")
    placed, maps = json.loads(printed)
    assert placed == target
    assert "onnxruntime" in maps and "ai_edge_litert" not in maps


def test_the_listing_shows_both_as_defaults(cli):
    rows = {row["name"]: row for row in json.loads(cli("backends", "--json").stdout)["backends"]}
    assert (rows["xnnpack"]["formats"], rows["xnnpack"]["default"]) == (["tflite"], True)
    assert (rows["onnxruntime"]["formats"], rows["onnxruntime"]["default"]) == (["onnx"], True)


@pytest.mark.parametrize(("count", "has_room"), [(4, True), (15, False)])
def test_drivers_that_are_absent_do_not_crowd_it_out_unseen(
    count, has_room, tmp_path, monkeypatch, capfd
):
    preset = {"version": 1, "plug_in": "preset", "over": "delegate", "priority": 90}
    preset |= {"arguments": ["/no/such/library.so"], "detect": [str(tmp_path)]}
    for number in range(count):
        (tmp_path / f"absent-{number}.json").write_text(json.dumps(preset))
    monkeypatch.setenv("DEPUTY_BACKEND_PATH", str(tmp_path))
    trial = Trial(onnx_models.convnet(), **DEFAULTS).call().settle()
    assert ("xnnpack" in [each["name"] for each in trial.report["backends"]]) == has_room
    assert ("xnnpack is not tried" in capfd.readouterr().err) != has_room
