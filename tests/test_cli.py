"""Each command of `deputy`, and what it says about bad input."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image

import hosts
import onnx_models
import tflite_models

SIM = ("--backends", "sim:ideal", "--policy", "coverage")
CPU = ("--policy", "cpu")


def tflite_convnet():
    m = tflite_models.Builder()
    return m.finish(m.dense(m.conv(m.input((1, 8, 8, 3)), 4, stride=8), 5))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The working directory, with a few models in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.tflite").write_bytes(tflite_convnet())
    save("net.onnx", onnx_models.convnet(layers=2))
    save("open.onnx", onnx_models.convnet(layers=1, size="side"))
    b = onnx_models.Builder()
    save("sub.onnx", b.finish(b.op("Sub", b.input([1, 4], name="b:0"), b.input([1, 4], name="a"))))
    b = onnx_models.Builder()
    save("relu.onnx", b.finish(b.op("Relu", b.input([1, 3]))))
    return tmp_path


def save(path, model):
    with open(path, "wb") as file:
        file.write(model.SerializeToString())


def photos(folder, count=9):
    folder.mkdir()
    random = np.random.default_rng(0)
    for i in range(count):
        Image.fromarray(random.integers(0, 256, (12 + i, 10, 3), np.uint8)).save(
            folder / f"{i}.png"
        )
    return folder


def printed_json(done):
    return json.loads(done.stdout)


# ---- Usage ----


def command_names(cli):
    return re.findall(r"^  (\w+)  +[A-Z]", cli("--help").stdout, re.MULTILINE)


def test_every_command_has_help_whose_examples_parse(cli):
    names = command_names(cli)
    assert {"backends", "run", "plan", "bench", "diff", "check", "cache"} <= set(names)
    for name in names:
        text = cli(name, "--help").stdout
        examples = text.split("Examples:\n")[1].splitlines()
        assert text.startswith(f"usage: deputy {name}") and examples
        for example in examples:
            # Arguments are read in order, so only an example that parses gets to the last one.
            words = shlex.split(re.split("[|>]", example)[0])[1:]
            flags = words[: words.index("--")] if "--" in words else words
            assert "--the-end" in cli(*flags, "--the-end", status=2).stderr, example


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "a command is needed"),
        ("paln x", 'did you mean "plan"'),
        ("run", "MODEL is missing"),
        ("run net.onnx net.tflite", "one argument too many"),
        ("run net.onnx --polcy cpu", "did you mean --policy"),
        ("run net.onnx --inptu x", "did you mean --input"),
        ("run net.onnx --policy", "--policy needs a value"),
        ("run net.onnx --policy quick", "fastest|energy|coverage|cpu"),
        ("run net.onnx --backends sim --smi.launch_us 1", 'did you mean "sim.launch_us"'),
        ("run absent.onnx", "absent.onnx does not exist"),
        ("run .", "a folder"),
        ("run net.onnx --input absent.npy", "absent.npy does not exist"),
        ("run net.onnx --input x=absent.npy", 'names no input; the model has "input_0"'),
        ("run net.onnx --input a --input b", "one too many"),
        ("run net.onnx --labels absent.txt", "absent.txt does not exist"),
        ("run net.onnx --output net.tflite/out", "--output"),
        ("run net.onnx --report absent/plan.json", "cannot write"),
        ("run net.onnx --config absent.json", "absent.json does not exist"),
        ("run net.onnx --shape 1x3xfive", "such as 1x3x320x320"),
        ("run net.onnx --shape 1x3x5x5", "[1,3,16,16]"),
        ("run open.onnx", "give --shape input_0="),
        ("plan net.onnx --samples absent", "samples folder"),
        ("plan net.onnx --samples .", "gives no sample"),
        ("plan net.onnx --json=no", "takes no value"),
        ("check net.onnx", "--samples DIR is missing"),
        ("bench net.onnx --seconds soon", "not a number"),
        ("cache purge", "list|clear"),
        ("report net.onnx", "net.onnx is not a text file"),
        ("diff old.json", "NEW.json is missing"),
    ],
)
def test_wrong_usage_gets_one_clear_line(cli, words, message):
    done = cli(*words.split(), status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


@pytest.mark.parametrize(("model", "host"), [("net.tflite", "litert"), ("net.onnx", "onnxruntime")])
def test_a_missing_engine_is_named_with_its_extra(cli, model, host):
    error = cli("run", model, f"--{host}-library", "/absent/lib.so", status=1).stderr
    assert "/absent/lib.so" in error and f"[{host}]" in error and error.count("\n") == 1


def test_a_missing_backend_is_an_error_only_when_strict(cli):
    flags = "run net.tflite --backends vx=delegate:/absent/libvx.so".split()
    assert "vx" in cli(*flags).stderr
    assert "vx" in cli(*flags, "--strict", status=1).stderr


def test_a_model_that_the_host_cannot_load_says_why(cli, shared):
    done = cli("run", shared / "models/tflite/mnist_lstm_int8.tflite", status=1)
    assert "variable tensors" in done.stderr


def test_flags_override_the_environment_and_it_the_config_file(cli, files):
    section = {"when": {"model": "net"}, "policy": "energy"}
    (files / "c.json").write_text(json.dumps({"backends": [], "sections": [section]}))

    def policy(*flags, **env):
        words = "plan net.onnx --json --config c.json".split()
        return printed_json(cli(*words, *flags, env=env))["policy"]

    assert policy(DEPUTY_BACKEND_PATH="/absent") == "energy"
    assert policy(DEPUTY_POLICY="coverage") == "coverage"
    assert policy("--policy=CPU", DEPUTY_POLICY="coverage") == "cpu"


def test_a_full_standard_output_is_a_failure(build_folder):
    with open("/dev/full", "w") as full:
        assert subprocess.run([build_folder / "bin/deputy", "--help"], stdout=full).returncode == 1


def test_the_man_page_and_the_completions_follow_the_tables(cli):
    page = cli("generate", "man").stdout
    for name in command_names(cli):
        assert f".SS deputy {name}" in page
        assert name in cli("generate", "zsh").stdout and name in cli("generate", "fish").stdout
    assert r"max\-latency\-ms" in page

    def complete(*words):
        script = cli("generate", "bash").stdout + (
            f"COMP_WORDS=(deputy {shlex.join(words)}); COMP_CWORD={len(words)}; _deputy;"
            'echo "${COMPREPLY[@]}"'
        )
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("pl") == ["plan"]
    assert complete("run", "--lab") == ["--labels"]
    assert complete("run", "x", "--policy", "c") == ["coverage", "cpu"]
    assert complete("cache", "") == ["list", "clear"]


# ---- run ----


@pytest.mark.parametrize("name", ["net.tflite", "net.onnx"])
def test_run_gives_the_hosts_answer(cli, name):
    host = hosts.load(name)
    inputs = host.random_inputs()
    np.save("x.npy", inputs[0])
    done = cli("run", name, "--input", "x.npy", "--output", "a/b", *SIM)
    assert hosts.worst_error([np.load("a/b/output_0.npy")], host.run(inputs)) < 1e-5
    assert done.stdout.startswith("output 0") and not done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--input five.npy --input two.npy",
        "--input a=two.npy --input five.npy",
        "--input 1=two.npy --input b:0=five.npy",
        "--input both.npz",
        "--samples samples",
    ],
)
def test_inputs_go_by_order_name_or_number(cli, files, flags):
    (files / "samples/first").mkdir(parents=True)
    (files / "samples/first/notes.txt").write_text("stray")
    for path, value in {"five": 5, "two": 2, "samples/first/a": 2, "samples/first/b_0": 5}.items():
        np.save(path, np.full(4, value, np.float32))
    np.savez("both", np.full(4, 5.0), a=np.full(4, 2.0))
    assert cli("run", "sub.onnx", *flags.split(), *CPU).stdout.endswith(" 3 3 3 3\n")


def test_an_input_without_a_file_is_named(cli):
    np.save("x.npy", np.zeros(4))
    assert "add --input a=FILE" in cli("run", "sub.onnx", "--input", "x.npy", status=2).stderr


def test_a_size_that_the_model_cannot_take_points_to_shape(cli):
    b = onnx_models.Builder()
    save("m.onnx", b.finish(b.op("Reshape", b.input([1, "n"]), np.int64([2, -1]))))
    np.save("x.npy", np.zeros(3))
    error = cli("run", "m.onnx", "--input", "x.npy", *CPU, status=1).stderr
    assert "cannot take [1,3], choose a size with --shape" in error


def test_run_says_when_it_makes_the_input_up(cli):
    assert "random" in cli("run", "open.onnx", "--shape", "input_0=1x3x9x9", *CPU).stderr


def test_names_stay_harmless_on_a_terminal(cli):
    name = "\x1b[2J\x07\u202e\nforged"
    b = onnx_models.Builder()
    save("odd.onnx", b.finish(b.op("Relu", b.input([1, 2], name=name), name=name)))
    for words in ("run", "inspect", "plan", "plan --json", "run --input x=y"):
        done = cli(*words.split(), "odd.onnx", *SIM, status=2 if "=" in words else 0)
        assert not re.search("[\x1b\x07\u202e]|^forged", done.stdout + done.stderr, re.MULTILINE)


def test_a_macaw_is_a_macaw(cli, shared):
    inputs = shared / "inputs"
    flags = (
        "--input",
        inputs / "photos/macaw.jpg",
        "--labels",
        inputs / "labels/imagenet_1001.txt",
    )
    imagenet = ("--mean", "123.7,116.3,103.5", "--std", "58.4,57.1,57.4")
    for model, *more in [
        ("tflite/mobilenet_v2_224_int8.tflite",),
        ("onnx/shufflenet_v2_224_int8.onnx", *imagenet),
    ]:
        done = cli("run", shared / "models" / model, *flags, *more, *CPU)
        assert "macaw" in done.stdout.splitlines()[1]


# ---- plan, cache, report and diff ----


def test_a_plan_is_stored_for_applications(cli, files):
    words = ("plan", "net.onnx", "--samples", photos(files / "photos"), "--threads", 1, *SIM)
    cold, warm, again = (printed_json(cli(*words, "--json", *f)) for f in ([], [], ["--retune"]))
    assert cold["slices"][0]["target"] == "sim" and cold["counters"]["compiles"] > 0
    assert cold["regions"][0]["state"] == "serving"
    assert warm["counters"]["compiles"] == warm["counters"]["measurements"] == 0
    assert again["regions"][0]["origin"] == "tuned"
    assert "simulated" in cli(*words).stdout

    options = {"backends": "sim:ideal", "policy": "coverage", "planning": "off"}
    application = hosts.load("net.onnx", options)
    application.run(application.random_inputs())
    application.session.wait()
    assert application.report()["regions"][0]["origin"] == "cache"


def test_a_plan_without_samples_counts_none_as_real(cli):
    report = printed_json(cli("plan", "net.tflite", "--json", *SIM))
    assert report["slices"][0]["target"] == "sim"
    assert report["regions"][0]["accuracy"]["real_samples"] == 0


def test_a_saved_plan_is_a_bundle(cli):
    cli("plan", "net.tflite", "--save", "b", *SIM)
    flags = "--bundle b --planning off --cache-dir off --json".split()
    assert printed_json(cli("plan", "net.tflite", *flags, *SIM))["regions"][0]["origin"] == "bundle"


def test_a_missed_limit_prints_the_plan_and_exits_with_1(cli):
    done = cli("plan", "net.onnx", "--backends", "sim", "--max-latency-ms", "1e-6", status=1)
    assert done.stdout and "max_latency_ms" in done.stderr.splitlines()[-1]


def test_a_terminal_shows_progress(build_folder):
    ours, theirs = pty.openpty()
    words = [build_folder / "bin/deputy", "plan", "net.onnx", *SIM, "--sim.compile_ms=400"]
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, env=env, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"\d s  \w", shown)


def test_the_cache_is_listed_and_cleared(cli, cache_home):
    cli("plan", "net.onnx", *SIM)
    (cache_home / "deputy/mine.txt").write_text("kept")
    assert "plan" in {e["kind"] for e in printed_json(cli("cache", "list", "--json"))["entries"]}
    assert re.search(r"^plan +\d+  \d{4}-", cli("cache", "list").stdout, re.MULTILINE)
    assert cli("cache", "clear").stdout.startswith("0 entries")
    assert (cache_home / "deputy/mine.txt").exists()
    assert "off" in cli("cache", "list", "--cache-dir", "off").stdout


def test_stored_reports_are_rendered_and_compared(cli, files):
    text = cli("plan", "net.onnx", "--report", "old.json", *SIM).stdout
    cli("plan", "net.onnx", "--report", "new.json", "--sim.launch_us", 5000, *SIM)
    assert cli("report", "old.json").stdout == text
    cli("report", "old.json", "--output", "plan.html")
    assert (files / "plan.html").read_text().lower().startswith("<!doctype html")
    cli("diff", "new.json", "old.json")
    assert "regression" in cli("diff", "old.json", "new.json", status=1).stderr
    (files / "other.json").write_text("{}")
    assert "other.json" in cli("diff", "old.json", "other.json", status=2).stderr


# ---- backends and inspect ----


def test_backends_says_why_one_is_unusable(cli):
    flags = ("--backends", "npu=sim:absent")
    listed = {b["name"]: b for b in printed_json(cli("backends", "--json", *flags))["backends"]}
    assert listed["cpu"]["usable"] and not listed["npu"]["usable"]
    assert listed["npu"]["problem"] in cli("backends", *flags).stdout


def test_inspect_tunes_nothing(cli):
    flags = ("--backends", "sim:ideal", "--shape", "1x3x8x8")
    assert re.search("Conv.*sim", cli("inspect", "open.onnx", *flags).stdout, re.DOTALL)
    counters = printed_json(cli("inspect", "open.onnx", "--json", *flags))["counters"]
    assert counters["compiles"] == counters["measurements"] == 0


def test_inspect_shows_how_to_quantise_an_input(cli, files):
    m = tflite_models.Builder("int8")
    (files / "q.tflite").write_bytes(m.finish(m.conv(m.input((1, 8, 8, 3)), 4)))
    assert "real = 0.03125 * (stored + 3)" in cli("inspect", "q.tflite", "--backends", "cpu").stdout


# ---- check ----


@pytest.fixture
def scores(files):
    """Four samples whose top classes are 0, 1, 2 and 2, among stray and damaged files."""
    folder = files / "scores"
    folder.mkdir()
    for name, top in {"a": 0, "b b": 1, "c": 2, "d": 2}.items():
        np.save(folder / name, np.eye(3)[top] + 0.1)
    (folder / "README").write_text("stray")
    (folder / "._a.npy").write_bytes(b"\0\5\26\7")
    (folder / "cut.npy").write_bytes((folder / "a.npy").read_bytes()[:-3])
    return folder


@pytest.mark.parametrize(
    "truth",
    [
        "name\tclasses\tnotes\na\t0\tant\nb b\t0,1\nc\t1\nd\t-\n",
        '\ufeffTitle\r\n\r\n"a.npy",0\r\n"b b.npy","0,1"\r\nc.npy,1\r\n,\r\n',
        "a;0\nb b;1\nc;1\n",
    ],
)
def test_check_marks_classes(cli, files, scores, truth):
    (files / "truth").write_text(truth)
    done = cli("check", "relu.onnx", "--samples", scores, "--truth", "truth", "--json", *CPU)
    found = printed_json(done)
    assert "cut.npy" in done.stderr and found["samples"] == 4
    assert found["outputs"][0]["error"] == 0 and found["outputs"][0]["top1_agreement"] == 1
    assert ("no truth for 1 of the samples, such as d.npy" in done.stderr) == ("-" not in truth)
    right = pytest.approx(2 / 3)
    assert found["truth"] == {"measure": "top1", "samples": 3, "host": right, "plan": right}


@pytest.mark.parametrize(
    ("truth", "message"),
    [("a 0\nc cat\n", "line 2"), ("a 3\n", "--truth-offset"), ("z 1\n", "none of the samples")],
)
def test_check_refuses_truth_that_does_not_fit(cli, files, scores, truth, message):
    (files / "truth").write_text(truth)
    done = cli("check", "relu.onnx", "--samples", scores, "--truth", "truth", *CPU, status=2)
    assert message in done.stderr


@pytest.mark.parametrize("channels_first", [False, True])
def test_check_marks_masks(cli, files, channels_first):
    answer = np.repeat([[0, 0, 1, 2]], 4, axis=0)
    logits = np.eye(3)[answer].transpose((2, 0, 1) if channels_first else (0, 1, 2))
    b = onnx_models.Builder()
    save("map.onnx", b.finish(b.op("Relu", b.input([1, *logits.shape]))))
    (files / "s").mkdir()
    np.save("s/x.npy", logits)
    mask = Image.fromarray(np.repeat(np.uint8([[0, 0, 0, 1, 1, 1, 2, 255]]), 8, axis=0))
    mask.putpalette(bytes(np.random.default_rng(0).integers(0, 256, 768, np.uint8)))
    mask.save("s/x_mask.png")
    found = printed_json(cli(*"check map.onnx --samples s --truth s --json".split(), *CPU))
    assert found["samples"] == 1
    assert found["truth"]["plan"] == pytest.approx((3 / 4 + 2 / 3 + 1) / 3)


def test_check_measures_the_plans_error(cli, files):
    faults = ("--sim.faults", "scale size=0.01", "--max-error", 0.05)
    words = ("check", "relu.onnx", "--samples", "s", *SIM, *faults)
    (files / "s").mkdir()
    for i in range(9):
        np.save(f"s/{i}", np.arange(3.0) + i)
    (output,) = printed_json(cli(*words, "--json"))["outputs"]
    assert output["error"] == pytest.approx(0.01, rel=1e-3)
    assert output["max_abs"] == pytest.approx(0.1, rel=1e-3)
    assert output["cosine"] == pytest.approx(1)
    assert re.search(r"0\.01 +1\.000000 +0\.1 +100%", cli(*words).stdout)


# ---- bench ----


def test_bench_times_real_contenders(cli):
    words = "bench net.tflite --backends openvino --threads 1 --seconds 0 --json".split()
    found = printed_json(cli(*words))
    host, _, greedy = found["contenders"]
    assert [c["name"] for c in found["contenders"]] == ["host alone", "plan", "all on openvino"]
    for c in found["contenders"]:
        assert c["source"] == "measured" and c["calls"] >= found["rounds"] >= 6
        assert 0 < c["median_interval_ms"][0] <= c["median_ms"] <= c["median_interval_ms"][1]
        assert c["speedup_interval"][0] <= c["speedup"] <= c["speedup_interval"][1]
        assert c["p90_ms"] <= c["p99_ms"] and c["first_answer_ms"] > 0 and c["error"] < 0.02
    assert host["speedup"] == 1 and greedy["nodes_off_cpu"] > 0
    assert greedy["peak_memory_mb"] > host["peak_memory_mb"], "its worker counts too"


def test_bench_never_times_a_simulator(cli):
    backends = ("--backends", "a=sim:ideal,b=sim:ideal", "--a.launch_us", 2000)
    words = ("bench", "net.onnx", *backends, "--policy", "coverage", "--threads", 1, "--seconds", 0)
    _, plan, on_a, on_b = printed_json(cli(*words, "--json"))["contenders"]
    assert plan["source"] == "simulated" and plan["calls"] == 0 and plan["p99_ms"] is None
    assert on_a["median_ms"] >= 2 > on_b["median_ms"]
    assert re.search(r"^all on a +[\d.]+ simulated", cli(*words).stdout, re.MULTILINE)
