"""Plans name the user's nodes, so a bundle outlasts a change in where regions are cut."""

import pytest

import onnx_models
from trials import Trial, chain

STORED_ONLY = {"planning": "off", "cache_dir": "off"}


def model_of(suffix, seed=0):
    """Node 2 has an op of its own."""
    if suffix == "tflite":
        return chain(5), "op:TANH"
    b = onnx_models.Builder(seed=seed)
    x = b.input([1, 8])
    for index in range(5):
        x = b.op("Tanh", x) if index == 2 else b.op("MatMul", x, b.weights(8, 8))
    return b.finish(x).SerializeToString(), "op:Tanh"


def bundle_in_two_regions(cli, folder, suffix):
    model, cut = model_of(suffix)
    path, bundle = folder / f"model.{suffix}", folder / "bundle"
    path.write_bytes(model)
    flags = ["--backends", "sim:ideal", "--policy", "coverage", "--pin", "index:4=cpu"]
    cli("plan", path, *flags, "--exclude-ops", cut, "--save", bundle)
    return str(bundle)


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_regions_that_have_been_joined_keep_each_nodes_target(cli, tmp_path, suffix):
    bundle = bundle_in_two_regions(cli, tmp_path, suffix)
    trial = Trial(model_of(suffix)[0], bundle=bundle, **STORED_ONLY).serve()
    assert [region["origin"] for region in trial.report["regions"]] == ["bundle"]
    assert trial.targets == ["sim", "sim", "cpu", "sim", "cpu"]
    assert trial.reasons[4]["code"] == "pinned"
    assert trial.counters["planned_runs"] > 0


def test_the_same_nodes_with_other_weights_are_another_model(cli, tmp_path):
    bundle = bundle_in_two_regions(cli, tmp_path, "onnx")
    trial = Trial(model_of("onnx", seed=1)[0], bundle=bundle, **STORED_ONLY).call(2).settle()
    assert "another model" in trial.events("bundle_refused")[0]["text"]
    assert set(trial.targets) == {"cpu"}
