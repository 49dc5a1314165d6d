"""`deputy conform`: that it passes what is right, and catches each kind of fault."""

import json
import re

import pytest

ONE_OF_EACH = "tflite/conv/3x3/int8,onnx/add/plain/float32"


@pytest.fixture
def conform(cli):
    def run(backend, *arguments, status=0, **more):
        return json.loads(
            cli("conform", backend, "--json", *arguments, status=status, **more).stdout
        )

    return run


def outcomes(found):
    return {result["case"]: result["outcome"] for result in found["results"]}


def known_file(folder, *faults):
    path = folder / "known.json"
    path.write_text(json.dumps({"schema": 1, "faults": faults}))
    return path


def test_cpu_runs_every_case_and_its_two_kernel_sets_agree(conform):
    found = conform("cpu")
    assert len(found["results"]) == len(outcomes(found)) > 300
    assert set(outcomes(found).values()) == {"right"}
    assert (
        max(result["allowed"] for result in found["results"] if "tflite/" in result["case"]) < 0.1
    )


def test_an_ideal_device_passes_with_its_optional_slots(conform):
    found = conform("sim:ideal")
    assert set(outcomes(found).values()) == {"right"}
    assert (found["unlisted_faults"], found["stale"]) == (0, [])
    assert found["features"] == ["saves", "estimates"]


def test_declared_limits_and_precision_are_no_faults(conform):
    found = conform("sim:generic", "--cases", "*/past-float16/*,*/window-attention/*,*/conv/3x3/*")
    fp16 = {r["case"]: r for r in found["results"] if r["target"] == "sim/fp16"}
    assert fp16["tflite/sum/past-float16/float32"]["outcome"] == "imprecise"
    assert "rank 6" in fp16["onnx/net/window-attention/float32"]["text"]
    assert 1e-5 < fp16["tflite/conv/3x3/float32"]["error"] < 1e-3
    assert "estimates_cpu" in found["features"]


@pytest.mark.parametrize(
    ("fault", "outcome", "text"),
    [
        ("wrong", "wrong", "run: the error is"),
        ("zero", "wrong", "run: the error is 100%"),
        ("scale size=0.2", "wrong", "run: the error is"),
        ("noise", "wrong", "run: the error is"),
        ("saturate size=1", "wrong", "run: the error is"),
        ("nan", "wrong", "run: "),
        ("unwritten", "wrong", "unwritten"),
        ("wrong every=4", "wrong", "run: the error is"),
        ("error", "failed", "run: "),
        ("error in=compile", "failed", "compile: "),
        ("error in=load", "failed", "load: "),
        ("reset", "failed", "run: "),
        ("crash in=accept", "crashed", "accept: "),
        ("abort", "crashed", "run: "),
        ("exit", "crashed", "run: "),
        ("hang", "hung", "run: "),
    ],
)
def test_catches_an_injected_fault(conform, fault, outcome, text):
    deadline = ["--run-timeout-ms", 200] if outcome == "hung" else []
    found = conform("sim:ideal", "--cases", ONE_OF_EACH, "--sim.faults", fault, *deadline, status=1)
    assert found["unlisted_faults"] == 2
    for result in found["results"]:
        assert (result["outcome"], result["fault"], result["known"]) == (outcome, True, None)
        assert text in result["text"]


def test_float32_is_held_to_far_less_than_a_percent(conform):
    cases = ["--cases", "onnx/add/plain/float32"]
    found = conform("sim:ideal", *cases, "--sim.faults", "scale size=0.001", status=1)
    assert found["results"][0]["error"] == pytest.approx(0.001, rel=0.01)


def test_a_crash_costs_only_the_cases_of_its_op(conform):
    faults = ["--sim.faults", "crash op=ADD; refuse op=SUB"]
    found = conform("sim:ideal", "--cases", "tflite/[ams]??/*", *faults, status=1)
    by_op = {(case.split("/")[1], outcome) for case, outcome in outcomes(found).items()}
    assert {("add", "crashed"), ("sub", "refused"), ("mul", "right")} <= by_op
    assert len(by_op) == len({op for op, _ in by_op})


def test_gives_up_on_a_backend_that_always_hangs(conform):
    found = conform("sim:ideal", "--sim.faults", "hang", "--run-timeout-ms", 50, status=1)
    assert found["given_up"]
    assert list(outcomes(found).values()) == ["hung"] * 5


def test_known_faults_pass_and_stale_ones_are_reported(cli, conform, tmp_path):
    known = known_file(
        tmp_path,
        {"cases": ["tflite/add/*", "tflite/mul/*", "gone/*"], "outcome": "wrong", "reason": "R1"},
        {"cases": ["onnx/*"], "outcome": "hung", "reason": "not tried"},
        {"cases": ["*"], "outcome": "hung", "device": "Another*", "reason": "not this device"},
        {"cases": ["tflite/*"], "outcome": "hung", "sometimes": True, "reason": "not this time"},
    )
    arguments = ["--cases", "tflite/[am]??/plain/float32", "--known", known]
    found = conform("sim:ideal", *arguments, "--sim.faults", "wrong op=ADD")
    assert [result["known"] for result in found["results"] if result["fault"]] == ["R1"]
    assert [entry["cases"] for entry in found["stale"]] == ["tflite/mul/*", "gone/*"]

    text = cli("conform", "sim:ideal", *arguments, "--sim.faults", "wrong op=ADD").stdout
    assert re.search(r"tflite/add/plain +wrong\*\ntflite/mul/plain +exact\n", text)
    assert "* Known: R1\n  tflite/add/plain/float32 on sim: run: " in text
    assert "Stale: tflite/mul/* is listed as wrong" in text

    done = cli("conform", "sim:ideal", *arguments, "--sim.faults", "crash op=ADD", status=1)
    assert "crashed!" in done.stdout
    assert "1 fault is not among the backend's known faults" in done.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"cases": ["*"], "outcome": "wrong"}, "reason"),
        ({"cases": ["*"], "outcome": "refused", "reason": "r"}, "use wrong, failed"),
        ({"cases": "*", "outcome": "wrong", "reason": "r"}, "a list of cases"),
        ({"cases": ["*"], "outcome": "wrong", "reason": "r", "modes": "x"}, "modes"),
    ],
)
def test_a_bad_list_is_wrong_usage(cli, tmp_path, fault, message):
    done = cli("conform", "cpu", "--known", known_file(tmp_path, fault), status=2)
    assert "known.json: fault 1: " in done.stderr
    assert message in done.stderr


def test_says_why_there_is_nothing_to_try(cli):
    assert "matches none" in cli("conform", "cpu", "--cases", "typo", status=2).stderr
    assert "exactly one" in cli("conform", "a=sim,b=sim", status=2).stderr
    assert "/no/such.so" in cli("conform", "delegate:/no/such.so", status=1).stderr


def test_a_delegate_passes(conform, build_folder):
    found = conform(f"delegate:{build_folder / 'lib' / 'libtflite_vendor.so'}")
    assert outcomes(found)["tflite/net/two-outputs/float32"] == "right"
    assert outcomes(found)["tflite/conv/3x3/int8"] == "refused"


@pytest.mark.parametrize("kind", ["openvino", "provider", "qnn", "gpu", "armnn", "webgpu-provider"])
def test_a_shipped_list_is_sound_and_names_real_cases(conform, build_folder, kind):
    known = build_folder / "lib" / "deputy" / "known-faults" / f"{kind}.json"
    assert conform("cpu", "--cases", "tflite/abs/*", "--known", known)["stale"] == []


def test_openvino_has_a_fault_that_its_own_list_excuses(conform):
    found = conform("openvino", "--cases", "onnx/add/past-32-bits/*,onnx/add/large/*")
    assert sorted(outcomes(found).values()) == ["right", "wrong"]


def test_openvino_compiles_int8_convolutions_beside_bf16(conform):
    flags = "--cases", "onnx/net/residual/int8", "--openvino.inference_precision_hint", "bf16"
    found = conform("openvino", *flags)
    assert found["results"] and "failed" not in {each["outcome"] for each in found["results"]}


@pytest.mark.vendors
@pytest.mark.parametrize(
    "backend", ["openvino", "provider:openvino", "qnn:SM8650", "gpu", "webgpu-provider"]
)
def test_a_vendor_has_only_its_known_faults(conform, backend, request):
    if "gpu" in backend:
        request.getfixturevalue("lavapipe")
    if backend == "webgpu-provider":
        request.getfixturevalue("vendor_set")("webgpu")
    if backend == "provider:openvino":
        request.getfixturevalue("openvino_provider")
    found = conform(backend, timeout=1800)
    assert found["stale"] == []
    # WebGPU's provider takes hardly any quantised case.
    least = 70 if backend == "webgpu-provider" else 100
    assert list(outcomes(found).values()).count("right") > least


def test_an_estimator_compiles_and_estimates(conform):
    found = conform(
        "ethos-u:u55-128", "--cases", "tflite/conv/uneven-valid/*,tflite/add/broadcast/int8"
    )
    assert outcomes(found)["tflite/conv/uneven-valid/float32"] == "refused"
    assert outcomes(found)["tflite/add/broadcast/int8"] == "compiled"
    assert "estimates" in found["features"]


# Adds two tensors, and answers a request for node times with the error code that it is given.
PROFILER = """
from deputy_backend import Backend, Failure, serve

class Adder(Backend):
    def capabilities(self):
        return dict(device_kind="npu", source="emulated", formats=["onnx"], types=["float32"])
    def accept(self, part):
        return [{"support": "yes"} for _ in part.graph["nodes"]]
    def compile(self, part):
        return None
    def run(self, compiled, inputs, outputs):
        outputs[0][...] = inputs[0] + inputs[1]
    def node_times(self, part, inputs, outputs):
        raise Failure("no profile", self.settings.options["code"])

serve(Adder)
"""


@pytest.mark.parametrize(
    ("code", "outcome", "status"), [("unsupported", "right", 0), ("failed", "failed", 1)]
)
def test_declining_node_times_is_neither_a_fault_nor_a_feature(
    conform, tmp_path, code, outcome, status
):
    script = tmp_path / "adder.py"
    script.write_text(PROFILER)
    arguments = ["--cases", "onnx/add/plain/float32", "--adder.code", code]
    found = conform(f"adder=executable:{script}", *arguments, status=status)
    assert list(outcomes(found).values()) == [outcome]
    assert found["features"] == []
