"""Arm NN's own delegate, on its reference kernels. tools/vendors/armnn builds it."""

import gc
import json
import shutil
import subprocess

import pytest
from ai_edge_litert.interpreter import Interpreter, load_delegate

import hosts
from tflite_models import SAME, Builder

pytestmark = pytest.mark.vendors


@pytest.fixture(scope="module")
def armnn(vendor_set):
    return vendor_set("armnn")


@pytest.fixture(scope="module")
def deputy(armnn, build_folder, tmp_path_factory):
    """A copy of the build, whose worker starts with the C library that Arm NN was built for."""
    copy = tmp_path_factory.mktemp("deputy")
    shutil.copytree(build_folder / "lib/deputy", copy / "lib/deputy", symlinks=True)
    for file in [build_folder / "bin/deputy", *build_folder.glob("lib/libdeputy.so*")]:
        (copy / file.parent.name).mkdir(exist_ok=True)
        shutil.copy(file, copy / file.parent.name, follow_symlinks=False)
    libraries, worker = armnn / "lib", copy / "lib/deputy/deputy-worker"
    (loader,) = libraries.glob("ld-linux*")
    for change in (
        ["--add-needed", "libstdc++.so.6"],
        ["--set-interpreter", loader],
        ["--force-rpath", "--set-rpath", f"{libraries}:/usr/lib/{libraries.resolve().name}"],
    ):
        subprocess.run(["patchelf", *change, worker], check=True)
    return copy


@pytest.fixture(scope="module")
def options(armnn):
    return {
        "backends": f"armnn:{armnn / 'libarmnnDelegate.so'}",
        "armnn.backends": "CpuRef",
        "armnn.dynamic-backends-path": str(armnn / "lib/armnn33"),
    }


@pytest.fixture
def serve(deputy, options, tmp_path):
    """Checks each call's answer against the host's. Returns the report."""

    def run(model, tolerance, calls=12, **more):
        report = tmp_path / "report.json"
        given = {**options, "policy": "coverage", "planning": "wait", "report": str(report), **more}
        alone, ours = hosts.load(model), hosts.load(model)
        delegates = [load_delegate(str(deputy / "lib/libdeputy.so"), given)]
        ours.host = Interpreter(
            model_content=model, experimental_delegates=delegates, num_threads=1
        )
        ours.host.allocate_tensors()
        for seed in range(calls):
            inputs = alone.random_inputs(seed)
            assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) <= tolerance
        del ours, delegates
        gc.collect()
        return json.loads(report.read_text())

    return run


def test_it_has_only_its_known_faults(deputy, options):
    flags = [f"--{key}={value}" for key, value in options.items() if key != "backends"]
    command = [deputy / "bin/deputy", "conform", options["backends"], "--json", *flags]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    faults = {result["case"] for result in found["results"] if result["fault"]}
    assert faults == {"tflite/conv/grouped/float32", "tflite/conv/grouped/int8"}
    assert sum(result["outcome"] == "right" for result in found["results"]) > 150


@pytest.mark.parametrize(
    ("name", "tolerance"), [("mlperf_kws_int8", 0.03), ("mlperf_resnet8_fp32", 1e-4)]
)
def test_a_real_model_runs_whole(serve, shared, name, tolerance):
    report = serve((shared / f"models/tflite/{name}.tflite").read_bytes(), tolerance, calls=3)
    assert {node["target"] for node in report["nodes"]} == {"armnn"}
    assert report["counters"]["planned_runs"] > 0


def with_a_grouped_convolution(kind):
    m = Builder(kind)
    x = m.conv(m.input((1, 8, 8, 4)), 8)
    window = {"padding": SAME, "stride_w": 1, "stride_h": 1}
    x = m.op("CONV_2D", [x, *m.weights(x, (8, 3, 3, 4))], x.shape, version=6, **window)
    return m.finish(m.conv(x, 4))


@pytest.mark.parametrize("rewrites", ["on", "off"])
@pytest.mark.parametrize(("kind", "tolerance"), [("float32", 1e-4), ("int8", 0.03)])
def test_a_grouped_convolution_costs_no_answer(serve, kind, tolerance, rewrites):
    report = serve(with_a_grouped_convolution(kind), tolerance, rewrites=rewrites)
    first, grouped, last = report["nodes"]
    assert first["target"] == last["target"] == "armnn"
    assert grouped["target"] == "cpu" or grouped["rewrites"]
    assert report["counters"]["planned_runs"] > 0


def test_a_pin_does_not_let_a_grouped_convolution_through(serve):
    report = serve(with_a_grouped_convolution("float32"), 1e-4, pin="op:*=armnn", rewrites="off")
    assert report["nodes"][1]["target"] == "cpu"
