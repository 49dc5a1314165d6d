"""ethos-u, through the real Vela. No board is involved: the last tests use a stand-in delegate."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import hosts
from tflite_models import Builder

MB = 1 << 20


@pytest.fixture
def plan(cli, tmp_path):
    """plan(model, config, "--flag", ...) returns the report of `deputy plan`."""

    def run(model, config="u55-128", *flags):
        path, report = tmp_path / "model.tflite", tmp_path / "report.json"
        path.write_bytes(model)
        backend = f"--backends=ethos-u:{config}"
        cli("plan", path, backend, "--policy=coverage", f"--report={report}", *flags)
        return json.loads(report.read_text())

    return run


def vela_alone(model, folder):
    """Vela's own summary for the U55-128."""
    (folder / "alone.tflite").write_bytes(model)
    flags = """--accelerator-config ethos-u55-128 --config Arm/vela.ini --memory-mode Shared_Sram
        --system-config Ethos_U55_High_End_Embedded --arena-cache-size 2097152 --output-dir ."""
    command = [sys.executable, "-m", "ethosu.vela", "alone.tflite", *flags.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return next(csv.DictReader(next(folder.glob("alone_summary*")).read_text().splitlines()))


def targets(report):
    return [node["target"] for node in report["nodes"]]


def verdicts(report, target="ethos-u"):
    return [node["targets"][target] for node in report["nodes"]]


def narrowing():
    """Three convolutions, the first of which has far the largest tensors."""
    m = Builder("int8")
    return m.finish(m.conv(m.conv(m.conv(m.input((1, 64, 64, 16)), 8, stride=2), 8), 8, size=1))


def with_an_op_of_the_u85():
    m = Builder("int8")
    x = m.conv(m.input((1, 8, 8, 4)), 4)
    return m.finish(m.conv(m.op("GATHER", [x, [0, 0, 0]], (3, 8, 8, 4)), 4))


def test_figures_are_velas_with_the_hand_over_added(plan, tmp_path):
    report, alone = plan(narrowing()), vela_alone(narrowing(), tmp_path)
    (whole,), nodes = report["slices"], verdicts(report)
    assert (whole["source"], report["regions"][0]["state"]) == ("estimated", "estimate")
    assert sum(node["cycles"] for node in nodes) == int(alone["cycles_total"])
    assert nodes[0]["cycles"] > nodes[1]["cycles"] > nodes[2]["cycles"] > 0
    assert nodes[0]["memory_mb"] > nodes[2]["memory_mb"] > 0
    assert whole["memory_mb"] == pytest.approx(float(alone["sram_memory_used"]) * 1024 / MB, 1e-3)
    launch_ms = 0.02  # In data/devices/ethos-u55.json.
    assert whole["latency_ms"] == pytest.approx(
        1e3 * float(alone["inference_time"]) + launch_ms, 1e-3
    )


def test_a_profile_prices_the_hand_overs_and_the_cpu(plan, tmp_path):
    profile = tmp_path / "board.json"
    changes = {"launch_us": 1020, "transfer_ns_per_kb": 1e6, "cpu": {"node_us": 2005}}
    profile.write_text(json.dumps({"schema": 1, "base": "ethos-u55", **changes}))
    usual = plan(with_an_op_of_the_u85())["slices"]
    slow = plan(with_an_op_of_the_u85(), "u55-128", f"--ethos-u.profile={profile}")["slices"]
    assert [each["target"] for each in slow] == ["ethos-u", "cpu", "ethos-u"]
    added = [a["latency_ms"] - b["latency_ms"] for a, b in zip(slow, usual, strict=True)]
    assert added == pytest.approx([1 + 512 / 1024, 2, 1 + 1536 / 1024], 1e-3)


@pytest.mark.parametrize(("config", "target"), [("u65-256", "cpu"), ("U85-256", "ethos-u")])
def test_each_npu_takes_its_own_ops(plan, config, target):
    assert targets(plan(with_an_op_of_the_u85(), config)) == ["ethos-u", target, "ethos-u"]


def test_a_refusal_has_velas_reason(plan):
    m = Builder("int8")
    x = m.conv(m.input((1, 8, 8, 4)), 4)
    places = m.op("ARG_MAX", [x, 1], m.tensor((1, 8, 4), "int32"), output_type=2)
    taken, refused = verdicts(plan(m.finish(places), "u55-128", "--rewrites=off"))
    assert (taken["code"], refused["code"]) == ("supported", "partly_supported")
    assert refused["text"].startswith("Vela: Axis is 1")
    assert plan(m.finish(places))["nodes"][1]["rewrites"] == ["along the last axis"]


def test_the_node_that_overfills_the_sram_leaves(plan):
    report = plan(narrowing(), "u55-128", "--ethos-u.sram_bytes=30000")
    assert targets(report) == ["cpu", "ethos-u", "ethos-u"]
    assert "bytes of SRAM, and sram_bytes is 30000" in verdicts(report)[0]["text"]
    assert 0 < report["slices"][1]["memory_mb"] * MB <= 30000


def test_an_edited_vela_ini_voids_the_stored_plan(plan, tmp_path):
    config = tmp_path / "board.ini"
    flags = (
        f"--ethos-u.config={config}",
        "--ethos-u.system_config=Board",
        "--ethos-u.memory_mode=Own",
    )
    for megahertz in (100, 200):
        config.write_text(
            f"[System_Config.Family]\ncore_clock={megahertz}e6\naxi0_port=Sram\naxi1_port=OffChipFlash\n"
            "Sram_clock_scale=1\nOffChipFlash_clock_scale=0.125\n"
            "[System_Config.Board]\ninherit=System_Config.Family\n"
            "[Memory_Mode.Own]\nconst_mem_area=Axi1\narena_mem_area=Axi0\ncache_mem_area=Axi0\n"
        )
        first = verdicts(plan(narrowing(), "u55-64", *flags))[0]
        assert first["cycles"] / first["latency_ms"] == pytest.approx(megahertz * 1e3, 1e-3)


def test_accuracy_is_judged_on_the_reference_kernels_and_labelled_so(plan, cli, tmp_path):
    m = Builder("int8")
    x = m.conv(m.conv(m.conv(m.input((1, 16, 16, 16)), 16), 16), 16)
    model = m.finish(m.op("LOGISTIC", [x], m.tensor(x.shape, "int8", scale=2**-8, zero_point=-128)))
    resolver = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}
    alone, reference = hosts.load(model), hosts.load(model)
    reference.host = Interpreter(model_content=model, **resolver)
    reference.host.allocate_tensors()
    (tmp_path / "samples").mkdir()
    pairs = []
    for seed in range(8):
        inputs = alone.random_inputs(seed)
        np.save(tmp_path / f"samples/{seed}.npy", inputs[0])
        pairs.append([each.run(inputs)[0] + 128.0 for each in (reference, alone)])
    got, wanted = np.swapaxes(pairs, 0, 1)
    report = plan(model, "u55-128", f"--samples={tmp_path}/samples", "--min-cosine=0.99")
    accuracy = report["regions"][0]["accuracy"]
    assert (set(targets(report)), report["regions"][0]["state"]) == ({"ethos-u"}, "estimate")
    assert (accuracy["judged_on"], accuracy["real_samples"]) == ("LiteRT's reference kernels", 8)
    cosine = np.vdot(got, wanted) / np.linalg.norm(got) / np.linalg.norm(wanted)
    assert cosine < 1 - 1e-9  # Or the standby could have stood in unnoticed.
    assert 1 - accuracy["outputs"][0]["cosine"] == pytest.approx(1 - cosine, rel=0.01)
    assert report["limits"][0]["met"] is True
    assert "judged on LiteRT's reference kernels" in cli("report", tmp_path / "report.json").stdout


def test_an_application_is_never_served_by_an_estimate():
    alone = hosts.load(narrowing())
    options = {"backends": "ethos-u:u55-128", "policy": "coverage", "planning": "wait"}
    ours, inputs = hosts.load(narrowing(), options), alone.random_inputs()
    assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) == 0
    assert set(targets(ours.report())) == {"cpu"}


@pytest.mark.parametrize(
    ("config", "flag", "message"),
    [
        ("u55-100", "optimise=Size", 'no Ethos-U "u55-100": name one of u55-32, u55-64'),
        ("u55-128", "sram_bytes=2M", "give a number of bytes"),
        ("u55-128", "optimise=Fast", "give Performance or Size"),
        ("u55-128", "memory_mode=Shared", "name one of Sram_Only, Shared_Sram"),
        ("u55-128", "config=absent.ini", "cannot read absent.ini"),
        ("u55-128", "delegate=libabsent_delegate.so", "libabsent_delegate.so"),
    ],
)
def test_a_bad_setting_is_explained(plan, config, flag, message):
    report = plan(narrowing(), config, f"--ethos-u.{flag}")
    assert message in report["backends"][1]["problem"]


def test_a_missing_or_old_vela_is_explained(plan, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    flag = f"--ethos-u.python={tmp_path}/bare/bin/python"
    problem = plan(narrowing(), "u55-128", flag)["backends"][1]["problem"]
    assert "bare/bin/python has no ethos-u-vela; run `pip install" in problem
    old = next(tmp_path.glob("bare/lib/*/site-packages")) / "ethos_u_vela-3.12.0.dist-info"
    old.mkdir()
    (old / "METADATA").write_text("Name: ethos-u-vela\nVersion: 3.12.0\n")
    problem = plan(narrowing(), "u55-128", flag)["backends"][1]["problem"]
    assert "ethos-u-vela 3.12.0 is too old; run `pip install" in problem


def test_movenet_is_split_as_vela_splits_it(plan, shared):
    model = (shared / "models/tflite/movenet_lightning_192_int8.tflite").read_bytes()
    report = plan(model, "u55-128", "--rewrites=off")
    assert (targets(report).count("ethos-u"), targets(report).count("cpu")) == (128, 29)
    accuracy = report["regions"][0]["accuracy"]  # The host's own kernels disagree on this model.
    assert all(part["error"] >= 0 and part["budget"] is None for part in accuracy["outputs"])
    on_npu = [each for each in report["slices"] if each["target"] == "ethos-u"]
    assert len(on_npu) <= 13  # Vela makes 13. Another order of the nodes needs fewer.
    assert all(
        each["source"] == "estimated" and each["latency_ms"] > 0 for each in report["slices"]
    )
    assert sum(each["latency_ms"] for each in on_npu) == pytest.approx(20.72, 0.05)


@pytest.mark.parametrize(
    ("config", "cases"),
    [
        ("u55-128", "tflite/net/*"),
        *(
            pytest.param(c, "*", marks=pytest.mark.vendors)
            for c in ("u55-128", "u65-256", "u85-256")
        ),
    ],
)
def test_it_conforms(cli, config, cases):
    found = json.loads(cli("conform", f"ethos-u:{config}", "--cases", cases, "--json").stdout)
    assert "compiled" in {result["outcome"] for result in found["results"]}


@pytest.fixture
def board(build_folder):
    return {
        "backends": "ethos-u:u65-256",
        "ethos-u.delegate": str(build_folder / "lib/libethos_u_delegate.so"),
        "ethos-u.timeout": "1000",
        "policy": "coverage",
        "planning": "wait",
    }


def unchanging():
    m = Builder("int8")
    x = m.input((1, 8, 8, 4))
    return m.finish(m.op("MAXIMUM", [x, x], x.shape))


def run_on(options, model):
    alone, ours = hosts.load(model), hosts.load(model, options)
    for seed in range(10):
        inputs = alone.random_inputs(seed)
        assert hosts.worst_error(ours.run(inputs), alone.run(inputs)) == 0
    return ours.report()


@pytest.mark.usefixtures("named_cache")
def test_a_boards_delegate_runs_what_vela_made_and_the_cache_keeps_it(board):
    cold, warm = run_on(board, unchanging()), run_on(board, unchanging())
    for report in (cold, warm):
        assert [(s["target"], s["source"]) for s in report["slices"]] == [("ethos-u", "measured")]
        assert (report["counters"]["planned_runs"], report["counters"]["fallbacks"]) == (10, 0)
    assert cold["counters"]["compiles"] > 0
    assert (warm["counters"]["compiles"], warm["counters"]["loads"] > 0) == (0, True)


def test_a_board_that_answers_wrongly_is_not_used(board):
    m = Builder("int8")
    report = run_on(board, m.finish(m.conv(m.input((1, 8, 8, 4)), 4)))
    assert (targets(report), verdicts(report)[0]["code"]) == (["cpu"], "inaccurate")


def test_a_board_runs_a_model_that_vela_compiled_beforehand(board, tmp_path):
    vela_alone(unchanging(), tmp_path)
    ours = hosts.load(tmp_path / "alone_vela.tflite", board)
    inputs = ours.random_inputs()
    assert hosts.worst_error(ours.run(inputs), inputs) == 0
    assert targets(ours.report()) == ["ethos-u"]


@pytest.mark.slow
def test_rewrites_join_the_slices_of_style_transfer(plan, shared):
    report = plan((shared / "models/tflite/style_transfer_384_int8.tflite").read_bytes(), "u65-256")
    assert [each["target"] for each in report["slices"]] == ["cpu", "ethos-u", "cpu"]
    assert targets(report).count("cpu") == 4
