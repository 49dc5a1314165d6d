"""Compiled slices in bundles and in the cache. They hold the model's weights."""

import json
import shutil

import pytest

import c_api
import hosts
import onnx_models
from trials import Trial, chain

BUILD = hosts.CHECKOUT / "build"
SAVING = {
    "sim": ("tflite", ["--backends", "sim:ideal"]),
    "openvino for tflite": ("tflite", ["--backends", "openvino"]),
    "openvino for onnx": ("onnx", ["--backends", "openvino"]),
    "qnn": ("onnx", ["--backends", "qnn:SM8650"]),
    "neuron": (
        "tflite",
        ["--backends", "neuron", "--neuron.library", BUILD / "lib/libneuron_stand_in.so"],
    ),
    "nnapi": (
        "tflite",
        ["--backends", "nnapi", "--nnapi.library", BUILD / "lib/libnnapi_stand_in.so"],
    ),
    "executable": ("tflite", ["--backends", "executable:saving.py"]),
}
SAVING_SCRIPT = """
import json
import skeleton_script

class Saving(skeleton_script.Script):
    def save(self, compiled, path):
        path.write_text("again" if "imported" in compiled else json.dumps(compiled))

    def load(self, part, path):
        return {**json.loads(path.read_text()), "imported": True}

skeleton_script.serve(Saving)
"""


def save(trial, path):
    c_api.call("session_save_bundle", trial.session._native._handle, bytes(path))


def model_bytes(suffix):
    if suffix == "tflite":
        return chain(3)
    return onnx_models.quantized_convnet(layers=1).SerializeToString()


@pytest.mark.parametrize("backend", SAVING)
def test_a_bundle_loads_without_compiling_however_it_was_made(cli, tmp_path, backend):
    suffix, flags = SAVING[backend]
    model = tmp_path / f"model.{suffix}"
    model.write_bytes(model_bytes(suffix))
    same = [model, *flags, "--threads", 1, "--policy", "coverage", "--max-error", 0.2]
    shutil.copy(hosts.CHECKOUT / "examples/backend/skeleton_script.py", tmp_path)
    (tmp_path / "saving.py").write_text(SAVING_SCRIPT)

    def compiles_and_loads(*more):
        cli("run", *same, "--report", tmp_path / "r.json", *more, cwd=tmp_path)
        counters = json.loads((tmp_path / "r.json").read_text())["counters"]
        return counters["compiles"], min(counters["loads"], 1)

    uncached = ["--cache-dir", "off"]
    ways = {"cold": [], "warm": [], "copy": [*uncached, "--bundle", tmp_path / "warm"]}
    for name, more in ways.items():
        cli("plan", *same, "--save", tmp_path / name, *more, cwd=tmp_path)
        loading = [*uncached, "--planning", "off", "--bundle", tmp_path / name]
        assert compiles_and_loads(*loading) == (0, 1), name
    assert compiles_and_loads() == (0, 1)


def test_a_bundle_is_whole_after_the_cache_has_been_cleared(cli, cache_home, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(onnx_models.convnet(layers=1).SerializeToString())
    options = {"backends": "openvino", "policy": "coverage", "max_error": 0.2}
    trial = Trial(model, tolerance=0.2, **options).serve()
    cli("cache", "clear")
    save(trial, tmp_path / "bundle")
    again = Trial(model, tolerance=0.2, bundle=tmp_path / "bundle", cache_dir="off", **options)
    assert (again.call().counters["compiles"], again.region["origin"]) == (0, "bundle")


def test_a_config_section_may_name_a_bundle_and_a_limit(tmp_path):
    model = chain()
    maker = Trial(model, policy="coverage").serve()
    save(maker, tmp_path / "bundle")
    section = {"when": {"model": maker.report["model"]["fingerprint"]}, "max_latency_ms": 5000}
    config = {"sections": [{**section, "bundle": str(tmp_path / "bundle")}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    trial = Trial(model, config=tmp_path / "config.json", cache_dir="off").call()
    assert (trial.region["origin"], trial.on_cpu()) == ("bundle", [])
    trial.session.reconfigure(max_latency_ms=4000)
    assert trial.settle().region["origin"] == "tuned"


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("is_file", "names_cache", "is_kept"),
    [(True, False, True), (False, False, False), (False, True, True)],
    ids=["a file", "bytes", "bytes and cache_dir"],
)
def test_weights_from_no_file_stay_off_the_disk(
    cache_home, tmp_path, suffix, is_file, names_cache, is_kept
):
    model = chain() if suffix == "tflite" else onnx_models.convnet().SerializeToString()
    if is_file:
        (tmp_path / f"model.{suffix}").write_bytes(model)
        model = tmp_path / f"model.{suffix}"
    options = {"cache_dir": cache_home / "deputy"} if names_cache else {}
    Trial(model, policy="coverage", **options).serve()
    assert bool(list(cache_home.glob("deputy/*.slice"))) == is_kept
    second = Trial(model, policy="coverage", **options).call()
    assert (second.region["origin"], second.counters["compiles"] == 0) == ("cache", is_kept)
