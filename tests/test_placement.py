"""Where nodes go, and the reasons and evidence that the report gives."""

import json

import numpy as np
import pytest

import onnx_models
from tflite_models import Builder
from trials import Trial, chain

GENERIC = {"backends": "sim:generic", "tolerance": 0.02}
HEAVY = chain(side=32, channels=32)


def candidate(trial, name):
    return next(c for c in trial.region["candidates"] if c["name"] == name)


def test_each_filter_shows_in_the_reasons():
    m = Builder()
    x = m.conv(m.conv(m.conv(m.input((1, 16, 16, 4)), 4), 4, stride=2), 4)
    x = m.op("RESHAPE", [m.op("TANH", [x], x.shape), [1, 2, 4, 8, 4]], (1, 2, 4, 8, 4))
    rules = [
        {"ops": ["TANH"], "supported": False},
        {"ops": ["CONV_2D"], "limits": {"stride": {"max": 1}}},
    ]
    options = {"policy": "coverage", "rewrites": "off", "sim.max_rank": 4}
    trial = Trial(m.finish(x), "noise index=2", rules, **options)
    nodes = trial.call().report["nodes"]
    assert [(n["reason"]["code"], n["targets"]["sim"]["filter"]) for n in nodes] == [
        ("coverage", None),
        ("partly_supported", "support"),
        ("inaccurate", "accuracy"),
        ("unsupported", "support"),
        ("hardware", "hardware"),
    ]
    assert "stride" in nodes[1]["reason"]["text"]


@pytest.mark.parametrize("culprits", [[37], [5, 30, 58]])
def test_blame_finds_each_culprit_and_measures_its_own_error(culprits):
    faults = "; ".join(f"noise index={index}" for index in culprits)
    b = onnx_models.Builder()
    x = b.input([1, 64])
    for index in range(64):
        x = b.op("Sin" if index % 2 else "Asinh", x)
    trial = Trial(b.finish(x), faults, policy="coverage").call(10)
    assert trial.on_cpu() == culprits
    own = trial.report["nodes"][culprits[0]]["targets"]["sim"]["own_error"]
    assert own["relative"] == pytest.approx(0.1, rel=0.35)
    assert own["cosine"] < 0.999
    assert own["max_abs"] > 0


def test_an_op_that_is_broken_everywhere_loses_all_its_nodes_and_no_other():
    b = onnx_models.Builder()
    x = b.input([1, 64])
    for index in range(64):
        x = b.op("Asinh" if index % 4 else "Sin", x)
    trial = Trial(b.finish(x), "noise op=Sin", policy="coverage").call(3)
    assert trial.on_cpu() == list(range(0, 64, 4))


def test_own_error_is_told_apart_from_inherited():
    trial = Trial(chain(), "scale size=0.1 index=1", policy="coverage", layer_errors=True).call()
    cells = [node["targets"]["sim"] for node in trial.report["nodes"]]
    assert [round(c["own_error"]["relative"], 3) for c in cells] == [0, 0.1, 0, 0, 0, 0]
    assert [c["inherited_error"]["relative"] > 0.01 for c in cells] == [False] * 2 + [True] * 4


def test_errors_are_told_apart_where_the_tensors_are_too_large_to_hold_at_once():
    m = Builder()
    x = skipping = m.op("TANH", [m.input((1, 768, 512, 4))], (1, 768, 512, 4))
    for _ in range(3):
        x = m.op("MUL", [x, np.float32([0.5, -1, 2, 1.5])], x.shape)
    model = m.finish(m.op("RELU", [m.op("ADD", [x, skipping], x.shape)], x.shape))
    trial = Trial(model, "scale size=0.1 index=2", policy="coverage", layer_errors=True).call()
    cells = [node["targets"]["sim"] for node in trial.report["nodes"]]
    assert [round(c["own_error"]["relative"], 3) for c in cells] == [0, 0, 0.1, 0, 0, 0]
    assert [c["inherited_error"]["relative"] > 0.01 for c in cells] == [False] * 3 + [True] * 3
    assert trial.on_cpu() == [2]


def test_a_miscalculated_op_loses_each_group_that_is_beyond_rounding():
    m = Builder("int8")
    x = m.input((1, 8, 8, 4))
    branches = [m.conv(x, channels) for channels in (62, 1, 1)]
    model = m.finish(m.op("CONCATENATION", branches, (1, 8, 8, 64), axis=3))

    def trial(*faults, **options):
        return Trial(model, "; ".join(faults), policy="coverage", tolerance=0.05, **options).call()

    gross, diluted = "scale size=0.5 index=0", "scale size=0.12 index=1"
    rounding = "scale size=0.015 index=2"
    assert trial(diluted, rounding).on_cpu() == [1]
    broken = trial(gross, diluted, rounding)
    assert broken.on_cpu() == [0, 1]
    assert broken.reasons[1]["code"] == "inaccurate"
    assert "quantisation steps" in broken.reasons[1]["text"]
    assert trial(gross, diluted, rounding, max_error=0.2).on_cpu() == [0]


def test_small_errors_that_add_up_are_judged_at_the_output():
    def moved(length):
        fault = "scale size=0.00012 op=MUL"
        m = Builder()
        x = m.input((1, 64))
        for _ in range(length):
            x = m.op("MUL", [x, [1.01]], x.shape)
        return len(Trial(m.finish(x), fault, policy="coverage", tolerance=5e-4).call(10).on_cpu())

    assert moved(4) == 0
    assert moved(7) == 3


def test_what_feeds_an_argmax_is_judged():
    m = Builder()
    scores = m.conv(m.conv(m.input((1, 8, 8, 4)), 4), 4)
    model = m.finish(m.op("ARG_MAX", [scores, 3], m.tensor((1, 8, 8), "int32"), output_type=2))
    assert Trial(model, "scale index=1", policy="coverage").call().on_cpu() == [1]
    assert Trial(model, "wrong index=2", policy="coverage").call().on_cpu() == [2]
    outputs = Trial(model, policy="coverage").call().region["accuracy"]["outputs"]
    assert [output["role"] for output in outputs] == ["choice", "feed"]


def detector(suffix, shift, move):
    """Scores, then a sigmoid at index 2, then `move`. A low `shift` leaves nothing to see."""
    if suffix == "tflite":
        m = Builder()
        x = m.input((1, 64))
        scores = m.op("ADD", [m.op("TANH", [x], x.shape), np.float32([shift])], x.shape)
        how, shape = ([8, 8], (8, 8)) if move == "Reshape" else ([1, 0], (64, 1))
        return m.finish(m.op(move.upper(), [m.op("LOGISTIC", [scores], x.shape), how], shape))
    b = onnx_models.Builder()
    scores = b.op("Add", b.op("Tanh", b.input([1, 64])), np.float32([shift]))
    how = [np.array([8, 8])] if move == "Reshape" else []
    return b.finish(b.op(move, b.op("Sigmoid", scores), *how))


@pytest.mark.parametrize("move", ["Reshape", "Transpose"])
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_probabilities_of_nearly_nothing_are_judged_by_their_scores(suffix, move):
    def on_cpu(shift, fault, tolerance=5e-4):
        trial = Trial(detector(suffix, shift, move), fault, policy="coverage", tolerance=tolerance)
        return trial.call(20).on_cpu()

    assert on_cpu(-15, "noise index=2 size=0.1", tolerance=1) == []  # Off by 4e-8.
    assert on_cpu(-1, "noise index=2 size=0.1") == [2]
    assert on_cpu(-200, "wrong index=1") == [1]  # Every probability is 0 either way.


def test_other_outputs_are_judged_however_small_they_are():
    b = onnx_models.Builder()
    model = b.finish(b.op("Mul", b.op("Sigmoid", b.input([1, 64])), np.float32([1e-9])))
    assert Trial(model, "noise index=1 size=0.1", policy="coverage").call().on_cpu() == [1]


def test_integers_must_be_exact():
    b = onnx_models.Builder()
    model = b.finish(b.op("Add", b.input([64], np.int64), np.array(100000)))
    trial = Trial(model, "scale size=0.00002 op=Add", policy="coverage", tolerance=0).call(3)
    assert trial.on_cpu() == [0]


def test_a_wrong_fusion_costs_only_the_nodes_that_end_it():
    b = onnx_models.Builder()
    x = b.input([1, 4, 8, 8])
    for _ in range(4):
        x = b.op("Relu", b.op("Conv", x, b.weights(4, 4, 1, 1)))
    trial = Trial(b.finish(x), "scale size=0.01 op=Relu fused=Conv", policy="coverage").call(10)
    assert trial.on_cpu() == [1, 3, 5, 7]
    assert "fused" in trial.reasons[1]["text"]
    assert trial.counters["blame_trials"] == 0


def test_a_wrong_fusion_that_own_errors_cannot_show_is_isolated():
    b = onnx_models.Builder()
    x = b.input([1, 64])
    for op in ["Sin", "Asinh", "Sin", "Atan", "Erf", "Sin"]:
        x = b.op(op, x)
    trial = Trial(b.finish(x), "noise op=Erf fused=Atan", policy="coverage").call(10)
    assert trial.on_cpu() == [4]
    assert "from 3 (Atan)" in trial.reasons[4]["text"]


def test_a_node_that_writes_nothing_does_not_spoil_the_errors_of_those_measured_with_it():
    trial = Trial(chain(8), "overflow size=1e-4 index=1; unwritten index=5", policy="coverage")
    assert trial.call().on_cpu() == [1, 5]


def test_one_warning_tells_of_every_miscalculated_node_and_losses_get_none():
    def warnings(fault):
        trial = Trial(chain(), fault, policy="coverage", tolerance=5e-4).call()
        assert trial.on_cpu()
        return [e["text"] for e in trial.events("inaccurate") if e["level"] == "warning"]

    (text,) = warnings("noise op=CONV_2D")
    assert "5 nodes" in text
    assert warnings("scale size=0.0003 op=CONV_2D") == []


def test_a_gain_in_a_small_part_of_the_model_is_no_reason_to_change_answers():
    def trial(host_channels):
        m = Builder()
        small, large = m.input((1, 32, 32, 32)), m.input((1, 32, 32, host_channels))
        model = m.finish(m.conv(m.conv(small, 32), 32), m.conv(large, host_channels))
        options = {**GENERIC, "exclude_ops": "index:2", "cache_dir": "off"}
        return Trial(model, **options, **{"sim.launch_us": 1}).call()

    assert trial(8).on_cpu() == []
    outweighed = trial(256)
    assert outweighed.on_cpu() == [0, 1]
    assert outweighed.reasons[0]["code"] == "small_gain"


def test_a_quantised_group_moves_whole():
    trial = Trial(onnx_models.quantized_convnet(), "refuse name=Conv_7", policy="coverage")
    nodes = trial.call().report["nodes"]
    on_cpu = [node["op"] for node in nodes if node["target"] == "cpu"]
    assert sorted(on_cpu) == ["Conv", "DequantizeLinear", "DequantizeLinear", "QuantizeLinear"]


def test_each_group_gets_the_fastest_mode_that_keeps_the_budget():
    options = {**GENERIC, "max_error": 0.05, "tolerance": 0.05, "sim.launch_us": 1}
    options["sim.transfer_ns_per_kb"] = 1
    model = chain(kind="int8", side=32, channels=32)
    trial = Trial(model, "noise index=3 mode=int8 size=0.5", **options)
    assert trial.call().targets[3] == "sim/fp16"
    assert trial.targets.count("sim/int8") >= 4
    assert "sim/int8" in trial.reasons[3]["text"]
    assert candidate(trial, "all on sim/int8")["error"] != 0


@pytest.mark.parametrize(
    ("limit", "moves"),
    [({"max_error": 0.1}, False), ({"max_error": 0.1, "min_cosine": 0.9999}, True)],
)
def test_accuracy_limits(limit, moves):
    trial = Trial(chain(), "noise index=5 size=0.05", policy="coverage", tolerance=0.1, **limit)
    assert trial.call().on_cpu() == [5] * moves
    assert [each["met"] for each in trial.report["limits"]] == [True] * len(limit)


def test_top1_agreement_is_a_limit():
    options = {"policy": "coverage", "max_error": 0.5, "tolerance": 0.5}
    assert not Trial(chain(), "noise index=5 size=0.2", **options).call().on_cpu()
    strict = Trial(chain(), "noise index=5 size=0.2", min_top1_agreement=0.99, **options)
    assert strict.call().on_cpu() == [5]


def summary(**options):
    return Trial(HEAVY, **GENERIC, **{"sim.power_mw": 200000}, **options).call().report["summary"]


def test_power_limits_and_the_energy_policy_trade_time_for_power():
    fastest, thrifty = summary(), summary(policy="energy")
    assert thrifty["latency_ms"] > fastest["latency_ms"]
    assert thrifty["latency_ms"] * thrifty["power_mw"] < fastest["latency_ms"] * fastest["power_mw"]
    cap = (fastest["power_mw"] + thrifty["power_mw"]) / 8
    capped = summary(max_power_mw=cap)
    assert capped["power_mw"] <= cap
    assert fastest["latency_ms"] < capped["latency_ms"] < thrifty["latency_ms"]
    deadline = (fastest["latency_ms"] + thrifty["latency_ms"]) / 2
    timely = summary(policy="energy", max_latency_ms=deadline)
    assert fastest["latency_ms"] < timely["latency_ms"] <= deadline
    assert fastest["source"] == "simulated"


def test_a_limit_that_cannot_hold_gets_the_closest_plan_and_a_figure():
    trial = Trial(HEAVY, **GENERIC, max_latency_ms=0.001).call()
    assert not trial.on_cpu()
    (limit,) = trial.report["limits"]
    assert (limit["name"], limit["met"]) == ("max_latency_ms", False)
    assert f"{limit['value']:.4g}" in trial.events("limit_missed")[0]["text"]


def test_limits_are_checked_under_the_cpu_policy_too():
    trial = Trial(chain(), "crash in=open", policy="cpu", max_latency_ms=1e-6).call()
    assert [limit["met"] for limit in trial.report["limits"]] == [False]
    assert {reason["code"] for reason in trial.reasons} == {"policy"}
    assert not trial.events("unusable")


@pytest.mark.parametrize(
    ("pin", "on_cpu"),
    [("op:TANH=cpu", [2]), ("index:1-3=cpu,index:2=sim", [1, 3]), ("name:tensor_3=cpu", [0])],
)
def test_pins(pin, on_cpu):
    trial = Trial(chain(), pin=pin, policy="coverage").call()
    assert trial.on_cpu() == on_cpu
    assert trial.reasons[on_cpu[0]]["code"] == "pinned"


def test_a_pin_beats_speed():
    trial = Trial(chain(), pin="index:4=sim", **{"sim.launch_us": 100000}).call()
    assert trial.targets[4] == "sim"


@pytest.mark.parametrize(
    ("fault", "target", "why"),
    [
        ("refuse op=TANH; refuse op=LOGISTIC", "sim", "refus"),  # Its equivalent too.
        ("wrong op=TANH", "sim", "error"),
        (None, "npu", "no such"),
    ],
)
def test_a_pin_that_cannot_be_kept_is_refused_with_the_reason(fault, target, why):
    for _ in ("cold", "warm"):
        trial = Trial(chain(), fault, pin=f"op:TANH={target}").call(3)
        assert why in trial.events("pin_refused")[0]["text"]
        assert trial.reasons[2]["code"] != "pinned"


def test_excluded_nodes_stay_with_the_host_and_idle_patterns_are_reported():
    options = {"exclude_ops": "op:TANH,op:NOTHING", "pin": "name:nobody=cpu", "policy": "coverage"}
    trial = Trial(chain(), **options).call(2)
    assert trial.targets == ["sim", "sim", "host", "sim", "sim", "sim"]
    assert trial.reasons[2]["code"] == "excluded"
    texts = [event["text"] for event in trial.events("no_match")]
    assert ["op:NOTHING" in texts[0], "name:nobody" in texts[1]] == [True, True]


def test_a_config_file_places_one_model_differently_on_two_devices(tmp_path):
    sections = [{"when": {"device": "b*"}, "pin": "op:TANH=cpu"}]
    config = tmp_path / "deputy.json"
    config.write_text(json.dumps({"policy": "coverage", "sections": sections}))
    assert Trial(chain(), config=str(config), device="a").call().on_cpu() == []
    assert Trial(chain(), config=str(config), device="b2").call().on_cpu() == [2]


def test_reconfiguring_takes_effect_and_a_bad_change_does_not():
    trial = Trial(chain(), policy="coverage").serve()
    trial.session.reconfigure(policy="cpu")
    answered = trial.counters["planned_runs"]
    assert trial.call(3).counters["planned_runs"] == answered
    trial.session.reconfigure(policy="coverage", pin="op:TANH=cpu")
    assert trial.settle().call().on_cpu() == [2]
    with pytest.raises(ValueError, match="threads cannot change"):
        trial.session.reconfigure(pin="", threads=4)
    assert trial.settle().call().on_cpu() == [2]


def test_a_refused_pad_does_not_chop_up_the_model_and_is_named():
    b = onnx_models.Builder()
    x = b.input([1, 32, 48, 48])
    for _ in range(14):
        x = b.op("Pad", x, np.array([0, 0, 1, 1] * 2), mode="reflect")
        x = b.op("Conv", x, b.weights(32, 32, 3, 3))
    trial = Trial(b.finish(x), **GENERIC, rewrites="off", **{"sim.launch_us": 5000}).call()
    assert set(trial.targets) == {"cpu"}
    assert trial.reasons[0]["code"] == "partly_supported"
    assert candidate(trial, "14 of 28 nodes on sim/fp16")["slices"] == 28
    advice = next(each for each in trial.report["advice"] if each["op"] == "Pad")
    assert "these 14 Pad nodes, 14 slices would become 1" in advice["text"]
    assert advice["nodes"] == list(range(0, 28, 2))


def test_the_heavy_part_is_offloaded_and_not_the_one_with_most_nodes():
    m = Builder()
    x = m.input((1, 32, 32, 32))
    for _ in range(10):
        x = m.op("ADD", [x, [0.1]], x.shape)
    x = m.conv(m.conv(m.op("SIN", [x], x.shape), 32, 5), 32, 5)
    trial = Trial(m.finish(x), **GENERIC, **{"sim.launch_us": 1000}).call()
    assert trial.on_cpu() == list(range(11))


def test_bytes_moved_between_many_slices_keep_a_model_on_the_cpu():
    m = Builder("int8")
    x = m.input((1, 16, 16, 8))
    for _ in range(20):
        x = m.conv(m.op("TRANSPOSE", [x, [0, 2, 1, 3]], x.shape), 8, 1)
    options = {"sim.launch_us": 0, "sim.transfer_ns_per_kb": 20000}
    trial = Trial(m.finish(x), "refuse op=TRANSPOSE", **GENERIC, **options).call()
    assert set(trial.targets) == {"cpu"}


def test_a_tiny_model_stays_on_the_cpu_with_both_times_shown():
    m = Builder()
    trial = Trial(m.finish(m.dense(m.dense(m.input((1, 64)), 32), 16)), **{"sim.launch_us": 50000})
    assert set(trial.call().targets) == {"cpu"}
    assert (
        candidate(trial, "cpu")["latency_ms"] < 50 <= candidate(trial, "all on sim")["latency_ms"]
    )
    assert trial.reasons[0]["code"] == "hand_over"
    assert [candidate(trial, n)["source"] for n in ("cpu", "all on sim")] == [
        "measured",
        "simulated",
    ]


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_with_random_refusals_answer_rightly(seed):
    faults = "; ".join(
        f"refuse index={i}" for i in np.random.default_rng(seed).integers(30, size=6)
    )
    trial = Trial(onnx_models.tangle(seed=seed), faults, policy="coverage").serve().call(5)
    report = trial.report
    assert sorted(i for s in report["slices"] for i in s["nodes"]) == [
        node["index"] for node in report["nodes"]
    ]
    assert report["counters"]["fallbacks"] == 0
