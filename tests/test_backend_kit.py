"""What a backend's author meets: the registry, the two skeletons, manifests and presets."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hosts
import tflite_models
from hosts import CHECKOUT
from small_models import chain

KIT = CHECKOUT / "examples" / "backend"
COVERAGE = {"policy": "coverage", "planning": "wait"}


def placement(model, **options):
    """Checks the answers, and returns the report."""
    alone, ours = hosts.load(model), hosts.load(model, {**COVERAGE, **options})
    for seed in range(10):
        inputs = alone.random_inputs(seed)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) < 1e-5
    return ours.report()


def targets(report):
    return [node["target"] for node in report["nodes"]]


def listing(cli, *arguments, **more):
    rows = json.loads(cli("backends", "--json", *arguments, **more).stdout)["backends"]
    return {row["name"]: row for row in rows}


@pytest.fixture(scope="module")
def skeleton(tmp_path_factory):
    """A folder with skeleton.so, built from a copy of the kit and of the public headers alone."""
    folder = tmp_path_factory.mktemp("kit")
    shutil.copytree(KIT, folder / "source")
    shutil.copytree(CHECKOUT / "include", folder / "prefix" / "include")
    configure = ["-S", "source", "-B", "build", f"-DCMAKE_PREFIX_PATH={folder}/prefix", "-GNinja"]
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"
    for arguments in ([*configure, strict], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=folder, check=True)
    return folder / "build"


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_the_skeleton_serves_from_outside_the_tree(suffix, skeleton, monkeypatch):
    monkeypatch.setenv("DEPUTY_BACKEND_PATH", f"/no/such/folder:{skeleton}")
    report = placement(chain(suffix), backends="skeleton")
    assert targets(report) == ["skeleton", "skeleton", "cpu", "skeleton"]
    assert "no such op" in report["nodes"][2]["reason"]["text"]
    assert report["counters"]["planned_runs"] > 0


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_python_script_serves(suffix):
    report = placement(chain(suffix), backends=f"script=executable:{KIT}/skeleton_script.py")
    assert targets(report) == ["cpu", "script", "script", "cpu"]
    assert report["counters"]["planned_runs"] > 0


def test_the_listing_says_what_is_usable_and_why_not(cli, skeleton, build_folder, tmp_path):
    (tmp_path / "text.so").write_text("Not a library. " * 10)
    shutil.copy(skeleton / "skeleton.so", tmp_path / "renamed.so")
    shutil.copy(build_folder / "lib" / "libtflite_vendor.so", tmp_path / "other.so")
    (tmp_path / "cut.json").write_text('{"version": 1,')
    (tmp_path / "newer.json").write_text('{"version": 2}')
    (tmp_path / "orphan.json").write_text('{"version": 1, "plug_in": "absent"}')
    folders = f"{tmp_path}:{skeleton}:{build_folder}/fixtures/backends"
    named = "a=flaky:segv@open,b=skeletn,c=zzzzzz"
    rows = listing(cli, "--backends", named, env={"DEPUTY_BACKEND_PATH": folders})
    problems = {
        "text": "invalid ELF header",
        "renamed": 'calls its kind "skeleton"',
        "other": "has no deputy_backend()",
        "cut": "line 1",
        "newer": '"version" must be 1',
        "orphan": "needs the plug-in absent.so",
        "a": "died of signal 11",
        "b": 'did you mean "skeleton"?',
        "c": "DEPUTY_BACKEND_PATH",
    }
    for name, problem in problems.items():
        assert not rows[name]["usable"] and problem in rows[name]["problem"]
    assert rows["a"]["kind"] == "faulty"
    assert rows["skeleton"]["types"] == ["float32"] and not rows["skeleton"]["default"]
    assert rows["cpu"]["usable"] and rows["cpu"]["default"]
    for preset in CHECKOUT.glob("data/presets/*.json"):
        row = rows[preset.stem]
        assert row["usable"] or row["problem"].endswith(json.loads(preset.read_text())["fix"])


def test_the_working_directory_is_never_searched(cli, skeleton):
    assert "skeleton" not in listing(cli, cwd=skeleton, env={"DEPUTY_BACKEND_PATH": ".::"})


def test_a_preset_is_found_when_its_library_is_installed(install_preset, tmp_path):
    install_preset("vx", priority=1000, keys=["log", "fault"], options={"fault": "error"})
    log = tmp_path / "runs"
    report = placement(chain("tflite"), **{"board.fault": "", "board.LOG": str(log)})
    assert targets(report) == ["board"] * 4
    assert "ADD RELU TANH MUL" in log.read_text()

    (tmp_path / "libvendor.so.3").unlink()
    report = placement(chain("tflite"), policy="fastest", planning="off")
    assert "board" not in [backend["name"] for backend in report["backends"]]


# Like Coral's compiler, it turns a model into one custom op. It knows only "x + 2".
COMPILER = """
import sys
from pathlib import Path
if sys.argv[1] == "--version":
    sys.exit(print("Stand-in Compiler version 16"))
_, flag, folder, model = sys.argv
assert flag == "--out_dir"
here = Path(__file__).parent
with open(here / "compilations", "a") as log:
    log.write("x")
if (here / "broken").exists():
    sys.exit("Internal compiler error. Aborting!")
Path(folder, Path(model).stem + "_edgetpu.tflite").write_bytes((here / "compiled").read_bytes())
"""


@pytest.fixture
def compiling_preset(install_preset, tmp_path):
    """Returns a model of x + 2 and then an op that the compiler lacks."""
    tool = tmp_path / "compiler"
    tool.write_text(f"#!{sys.executable}\n{COMPILER}")
    tool.chmod(0o755)
    m = tflite_models.Builder()
    x = m.input((1, 64))
    blob = m.op("vendor-blob", [x], x.shape, custom=np.float32(2).tobytes())
    (tmp_path / "compiled").write_bytes(m.finish(blob))
    changes = {"program": str(tool), "op": "vendor-blob", "only_8_bit": False}
    install_preset("edgetpu", compiler=changes, keys=["log"])
    m = tflite_models.Builder()
    x = m.input((1, 64))
    return m.finish(m.op("SIN", [m.op("ADD", [x, [2.0]], x.shape)], x.shape))


@pytest.mark.usefixtures("named_cache")
def test_a_presets_compiler_runs_once(compiling_preset, tmp_path):
    options = {"backends": "board", "board.log": str(tmp_path / "runs")}
    assert targets(placement(compiling_preset, **options)) == ["board", "cpu"]
    assert set((tmp_path / "runs").read_text().split()) == {"vendor-blob"}
    (tmp_path / "compilations").unlink()
    report = placement(compiling_preset, **options)
    assert report["counters"]["planned_runs"] > 0 and not (tmp_path / "compilations").exists()


@pytest.mark.parametrize("fault", ["broken", "absent"])
def test_a_presets_compiler_may_fail(fault, compiling_preset, tmp_path):
    (tmp_path / "broken").touch()
    options = {"board.compiler": "/no/such/compiler"} if fault == "absent" else {}
    report = placement(compiling_preset, backends="board", **options)
    assert targets(report) == ["cpu", "cpu"]
    cause = "install Coral's compiler" if fault == "absent" else "Internal compiler error"
    assert cause in report["nodes"][0]["reason"]["text"]


ESTIMATOR = """
from deputy_backend import Backend, serve

class Estimator(Backend):
    def capabilities(self):
        modes = [{"name": name, "precision": "float32"} for name in "ab"]
        return {"device_kind": "npu", "source": "estimated", "formats": ["onnx"],
                "types": ["float32"], "modes": modes}

    def accept(self, part):
        return [{"support": "yes"} for _ in part.graph["nodes"]]

    def estimate(self, part):
        return {"ns": 10}, [{"ns": 1} for _ in part.graph["nodes"]]

serve(Estimator)
"""


@pytest.mark.parametrize(
    ("flags", "judged_on", "met"),
    [
        ([], "ONNX Runtime's unoptimised kernels", True),
        (["--onnxruntime-library=/no/such.so"], None, None),
    ],
)
def test_any_estimator_is_judged_on_its_formats_plainest_kernels(
    cli, tmp_path, flags, judged_on, met
):
    (tmp_path / "estimator.py").write_text(ESTIMATOR)
    (tmp_path / "model.tflite").write_bytes(chain("tflite"))
    flags = [
        *flags,
        f"--backends=x=executable:{tmp_path}/estimator.py",
        "--pin=op:*=x/b",
        "--max-error=1e-4",
    ]
    report = json.loads(cli("plan", "model.tflite", *flags, "--json", cwd=tmp_path).stdout)
    assert set(targets(report)) == {"x/b"}
    assert (report["regions"][0]["accuracy"] or {}).get("judged_on") == judged_on
    assert report["limits"][0]["met"] is met
