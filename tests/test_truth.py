"""max_accuracy_drop. The labels are the host's own answers, so every changed class is a loss."""

import json

import numpy as np
import pytest
from PIL import Image

import hosts
import onnx_models
from trials import Trial

COUNT = 100
# Node 2 is noisy enough to change some classes, and still within the error that is allowed.
NOISY = ["--backends=sim:ideal", "--sim.faults=noise index=2 size=0.15", "--max-error=0.5"]
NOISY += ["--policy=coverage", "--threads=1"]


def classifier():
    b = onnx_models.Builder()
    x = b.input([1, 32])
    for _ in range(3):
        x = b.op("Tanh", b.op("MatMul", x, b.weights(32, 32)))
    return b.finish(b.op("MatMul", x, b.weights(32, 10)))


def segmenter():
    b = onnx_models.Builder()
    return b.finish(b.conv(b.conv(b.op("Tanh", b.conv(b.input([1, 3, 12, 12]), 3, 8)), 8, 8), 8, 4))


def write_set(folder, model, count):
    """Gives each sample's name and the host's answer."""
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "samples").mkdir()
    alone = hosts.load(model)
    for seed in range(count):
        (array,) = alone.random_inputs(seed)
        np.save(folder / f"samples/s{seed}.npy", array)
        yield f"s{seed}", alone.run([array])[0]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{name}\t{answer.argmax()}\n" for name, answer in write_set(tmp_path, classifier(), COUNT)
    ]
    (tmp_path / "truth.tsv").write_text("".join(rows))
    return tmp_path / "truth.tsv"


@pytest.fixture
def masks(tmp_path, monkeypatch):
    """They lie beside their samples."""
    monkeypatch.chdir(tmp_path)
    for name, answer in write_set(tmp_path, segmenter(), 12):
        classes = answer[0].argmax(0).astype(np.uint8)
        Image.fromarray(classes).save(tmp_path / f"samples/{name}_mask.png")
    return tmp_path / "samples"


@pytest.fixture
def deputy(cli):
    def run(command, truth, drop, *flags, **more):
        given = [f"--truth={truth}", f"--max-accuracy-drop={drop}", "--samples=samples"]
        return cli(command, "model.onnx", *NOISY, *given, *flags, **more)

    return run


def plan(deputy, truth, drop, *flags):
    report = json.loads(deputy("plan", truth, drop, "--json", *flags).stdout)
    (limit,) = (each for each in report["limits"] if each["name"] == "max_accuracy_drop")
    on_cpu = [node["index"] for node in report["nodes"] if node["target"] == "cpu"]
    return report["regions"][0], limit, on_cpu


@pytest.mark.parametrize(("truth", "measure"), [("table", "top1"), ("masks", "miou")])
def test_the_planner_keeps_the_limit_and_check_finds_the_same_figures(
    deputy, request, truth, measure
):
    truth = request.getfixturevalue(truth)
    region, limit, on_cpu = plan(deputy, truth, 0.9)
    marked = region["truth"]
    assert (marked["measure"], marked["host"], on_cpu) == (measure, 1, [])
    assert marked["samples"] == (COUNT if measure == "top1" else 12)
    assert limit["met"] is True and limit["value"] == pytest.approx(1 - marked["plan"], abs=1e-6)
    assert limit["value"] > 0.02
    checked = json.loads(deputy("check", truth, 0.9, "--json").stdout)["truth"]
    assert checked["plan"] == pytest.approx(marked["plan"])

    _, exactly, on_cpu = plan(deputy, truth, limit["value"])
    assert (exactly["met"], on_cpu) == (True, [])
    region, tight, on_cpu = plan(deputy, truth, 0.01)
    assert (tight["met"], tight["value"], on_cpu) == (True, 0, [2])
    assert region["truth"]["plan"] == 1


def test_the_text_gives_both_scores(deputy, table):
    text = deputy("plan", table, 0.01).stdout
    assert "Top-1 accuracy on 100 labelled samples: 100.00% on the CPU alone, 100.00% with" in text
    assert "max_accuracy_drop=0.01 is met: 0" in text


def test_a_plan_that_does_better_than_the_host_keeps_the_limit(deputy, table):
    """Only the samples that the host gets wrong are labelled, so none can be lost."""
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    others = [(name, [c for c in range(10) if c != int(top)]) for name, top in rows]
    table.write_text("".join(f"{name}\t{','.join(map(str, c))}\n" for name, c in others))
    region, limit, on_cpu = plan(deputy, table, 0)
    assert (region["truth"]["host"], on_cpu) == (0, []) and limit["value"] < 0 and limit["met"]


def test_a_stored_plan_holds_until_the_labels_change(deputy, table):
    plan(deputy, table, 0.9)
    region, _, _ = plan(deputy, table, 0.9)
    assert (region["origin"], region["truth"]["samples"]) == ("cache", COUNT)
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:40]))
    region, _, _ = plan(deputy, table, 0.9)
    assert (region["origin"], region["truth"]["samples"]) == ("tuned", 40)


def test_an_offset_applies_to_the_planner(deputy, table):
    rows = [line.split("\t") for line in table.read_text().splitlines()]
    table.write_text("".join(f"{name},{int(top) + 1}\n" for name, top in rows))
    assert plan(deputy, table, 0.9, "--truth-offset=-1")[0]["truth"]["host"] == 1


def test_behind_a_node_of_the_hosts_it_is_not_verified_and_check_measures_it(deputy, table):
    region, limit, _ = plan(deputy, table, 0.01, "--exclude-ops=index:6")
    assert "truth" not in region and (limit["met"], limit["value"]) == (None, None)
    done = deputy("check", table, 0.01, "--exclude-ops=index:6", status=1)
    assert "max_accuracy_drop is 0.01, but the plan loses" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "truth.tsv"),
        ("", "no line is a sample's name followed by class numbers"),
        ("s0 1\ns1 cat\n", "line 2"),
        ("s0 1\ns99 10\n", "gives class 10, but the model has 10; see --truth-offset"),
        ("nobody 1\n", "has the truth for none of the samples"),
    ],
)
def test_labels_that_do_not_fit_are_refused_before_tuning(deputy, table, text, message):
    table.unlink() if text is None else table.write_text(text)
    done = deputy("plan", table, 0.01, "--save=model.bundle", status=2)
    assert message in done.stderr and not done.stdout
    assert not table.with_name("model.bundle").exists()


def test_what_is_missing_or_of_the_wrong_kind_is_named(cli, deputy, table):
    assert "needs --samples" in cli("plan", "model.onnx", "--max-accuracy-drop=0", status=2).stderr
    assert "needs --truth" in deputy("plan", "", 0.01, status=2).stderr
    assert "no output of the model is a map" in deputy("plan", "samples", 0.01, status=2).stderr
    assert "max_accuracy_drop" in deputy("plan", table, 1.5, status=2).stderr
    assert "makes no use of --truth" in deputy("plan", table, "").stderr


@pytest.mark.parametrize(
    ("text", "message"), [(None, "needs the options samples and truth"), ("s0 cat\n", "no line")]
)
def test_an_application_with_bad_labels_is_warned_and_goes_on(table, text, message):
    table.write_text(text or "")
    options = {"max_accuracy_drop": 0.01, "samples": "samples", "truth": table if text else ""}
    trial = Trial(classifier(), **options).call(2)
    (limit,) = trial.report["limits"]
    assert limit["met"] is None and message in limit["note"]
    assert message in trial.events("limit_missed")[0]["text"]
    with pytest.raises(Exception, match=message):
        Trial(classifier(), strict=True, **options).call()


def test_a_bundle_brings_its_figures_to_a_device_without_the_labels(deputy, table):
    deputy("plan", table, 0.01, "--save=model.bundle")
    options = {"bundle": "model.bundle", "planning": "off", "max_accuracy_drop": 0.01}
    trial = Trial(classifier(), "noise index=2 size=0.15", **options).call(2)
    assert trial.region["origin"] == "bundle" and trial.report["limits"][0]["met"] is True
