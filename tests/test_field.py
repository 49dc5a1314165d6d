"""Heat, battery, edits to the config file and rollouts, with every call checked on the way."""

import json
import time

import numpy as np
import pytest

import npu_deputy
from tflite_models import Builder
from trials import Trial, chain

HEAVY = chain(side=32, channels=32)


def put(folder, **attributes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in attributes.items():
        (folder / "draft").write_text(f"{value}\n")
        (folder / "draft").rename(folder / name)


class Machine:
    def __init__(self, root):
        self.root = root

    def zone(self, number, celsius, name=None):
        folder = self.root / f"class/thermal/thermal_zone{number}"
        put(folder, type=name or f"zone{number}", temp=round(celsius * 1000))

    def battery(self, name="BAT0", **attributes):
        put(self.root / "class/power_supply" / name, type="Battery", **attributes)

    def trial(self, model=None, **options):
        options = {"policy": "coverage", "sysfs_root": str(self.root), **options}
        return Trial(model or chain(), **options).serve()


@pytest.fixture
def machine(tmp_path):
    yield Machine(tmp_path / "sys")
    npu_deputy.push_battery(None)
    npu_deputy.push_thermal_headroom(None)
    npu_deputy.push_temperature("skin", None)


def all_on_cpu(trial):
    return set(trial.targets) == {"cpu"}


def stays(trial, seconds, condition):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert condition(trial.call().settle())
        time.sleep(0.02)


def shares(trial, kind):
    return [event["text"].split("take ")[1].split()[0] for event in trial.events(kind)]


def test_work_leaves_a_hot_device_in_steps_and_returns_once_it_is_clearly_cool(machine):
    machine.zone(0, 40)
    machine.zone(1, 45)
    trial = machine.trial(max_temperature_c=70)
    machine.zone(1, 80)
    trial.call_until(all_on_cpu)
    assert shares(trial, "hot") == ["66%", "33%", "0%"]
    assert {reason["code"] for reason in trial.reasons} == {"governor"}
    assert "deputy_temperature_celsius" in trial.session.metrics()
    machine.zone(1, 50)
    trial.call_until(lambda t: not t.on_cpu())
    assert shares(trial, "cooled") == ["33%", "66%", "100%"]
    assert trial.counters["fallbacks"] == 0


def test_a_pushed_temperature_counts_and_the_governor_overrides_a_pin(machine):
    trial = machine.trial(max_temperature_c=70, pin="op:*=sim")
    npu_deputy.push_temperature("skin", 75)
    trial.call_until(lambda t: t.on_cpu())
    assert {trial.reasons[index]["code"] for index in trial.on_cpu()} == {"governor"}


def test_a_mapped_backend_follows_only_its_zones_and_no_limit_means_no_governor(machine):
    machine.zone(0, 40, "npu-thermal")
    machine.zone(1, 95, "cpu-thermal")
    unlimited = machine.trial()
    mapped = machine.trial(max_temperature_c=70, thermal_zones="sim=npu*")
    stays(mapped, 1, lambda t: not t.on_cpu())
    machine.zone(0, 90, "npu-thermal")
    mapped.call_until(lambda t: t.on_cpu())
    assert not unlimited.call().on_cpu()


def test_a_mapped_cpu_hands_its_work_over_when_it_is_hot(machine):
    machine.zone(0, 40, "cpu-thermal")
    options = {"sysfs_root": str(machine.root), "sim.launch_us": 100000, "max_temperature_c": 70}
    trial = Trial(chain(), thermal_zones="cpu=cpu*,sim=npu*", **options).call()
    assert all_on_cpu(trial)
    machine.zone(0, 90, "cpu-thermal")
    trial.call_until(lambda t: not t.on_cpu())


def test_a_devices_own_sensor_counts(machine):
    thermal = json.dumps({"ambient_c": 80, "rise_c_per_w": 1, "time_constant_s": 1})
    options = {"sysfs_root": str(machine.root), "policy": "coverage", "sim.thermal": thermal}
    Trial(chain(), max_temperature_c=70, **options).call().call_until(lambda t: t.on_cpu())


@pytest.mark.parametrize("garbage", ["", "warm", "-274000", "2147483647"])
def test_a_garbled_sensor_is_reported_once_and_ignored(machine, garbage):
    machine.zone(0, 40)
    put(machine.root / "class/thermal/thermal_zone1", temp=garbage)
    trial = machine.trial(max_temperature_c=70).call_until(lambda t: t.events("sensor"))
    stays(trial, 0.6, lambda t: not t.on_cpu())
    assert [(e["count"], "thermal_zone1" in e["text"]) for e in trial.events("sensor")] == [
        (1, True)
    ]


def test_a_missing_sensor_is_reported(machine):
    trial = machine.trial(max_temperature_c=70).call_until(lambda t: t.events("sensor"))
    assert "no zone" in trial.events("sensor")[0]["text"]


def thirsty(machine):
    options = {"backends": "sim:generic", "sim.power_mw": 200000, "tolerance": 0.02}
    return machine.trial(HEAVY, policy="fastest", **options)


def test_a_low_battery_switches_to_the_energy_plan_until_it_charges(machine):
    machine.battery(capacity=50, status="Discharging")
    machine.battery("mouse", capacity=1, status="Discharging", scope="Device")
    machine.battery("BAT1", capacity=0, present=0)
    trial = thirsty(machine)
    assert not trial.on_cpu()
    machine.battery(capacity="", energy_now=1000000, energy_full=50000000)
    trial.call_until(all_on_cpu)
    assert trial.report["policy"] == "energy"
    machine.battery(status="Charging")
    trial.call_until(lambda t: not t.on_cpu())
    assert len(trial.events("battery")) == 2


def test_a_charger_that_is_online_counts_where_the_gauge_does_not_know(machine):
    charger = machine.root / "class/power_supply/usb"
    machine.battery(capacity=50, status="Unknown")
    put(charger, type="USB", online=0)
    trial = thirsty(machine)
    machine.battery(capacity=5)
    trial.call_until(all_on_cpu)
    put(charger, online=1)
    trial.call_until(lambda t: not t.on_cpu())


def test_a_pushed_battery_level_counts_too(machine):
    trial = thirsty(machine)
    npu_deputy.push_battery(5)
    trial.call_until(all_on_cpu)
    npu_deputy.push_battery(17)
    stays(trial, 0.3, all_on_cpu)
    with pytest.raises(ValueError, match="0 to 100"):
        npu_deputy.push_battery(500)


def test_a_device_near_throttling_follows_the_energy_plan_until_it_is_clearly_cooler(machine):
    trial = thirsty(machine)
    npu_deputy.push_thermal_headroom(np.float32(0.95))
    trial.call_until(all_on_cpu)
    assert trial.report["policy"] == "energy"
    npu_deputy.push_thermal_headroom(0.84)
    trial.call_until(lambda t: not t.on_cpu())
    assert len(trial.events("hot")) == len(trial.events("cooled")) == 1
    with pytest.raises(ValueError, match="severe throttling at 1"):
        npu_deputy.push_thermal_headroom(-1)


def test_power_is_measured_from_hwmon_in_microwatts(machine):
    put(machine.root / "class/hwmon/hwmon0", name="disk", power1_input=1)
    put(machine.root / "class/hwmon/hwmon1", name="ina226", power1_input=2500000)
    trial = Trial(chain(), backends="cpu", sysfs_root=str(machine.root), power_sensor="ina*").call()
    assert (trial.region["power_mw"], trial.region["power_source"]) == (2500, "measured")


@pytest.mark.parametrize(
    ("chips", "is_measured"),
    [(["amdgpu"], False), (["amdgpu", "ina226"], True), (["ina226", "ina226"], False)],
)
def test_unless_one_is_named_only_a_lone_current_monitor_counts(machine, chips, is_measured):
    for number, name in enumerate(chips):
        put(machine.root / f"class/hwmon/hwmon{number}", name=name, power1_input=10**6 << number)
    region = Trial(chain(), backends="cpu", sysfs_root=str(machine.root)).call().region
    assert (region.get("power_source") == "measured") == is_measured
    assert not is_measured or region["power_mw"] == 2000


def test_an_edit_to_the_config_file_takes_effect_and_a_bad_one_does_not(tmp_path):
    def edit(text):
        put(tmp_path, **{"deputy.json": text})

    edit('{"policy": "coverage"}')
    trial = Trial(chain(), config=str(tmp_path / "deputy.json")).serve()
    edit('{"policy": "cpu"}')
    trial.call_until(all_on_cpu)
    edit('{"policy": "coverage", "pin": "op:TANH=cpu"}')
    trial.call_until(lambda t: t.on_cpu() == [2])
    for count, bad in enumerate(['{"policy": "cpu"', '{"polisy": "cpu"}', '{"threads": 3}'], 1):
        edit(bad)
        trial.call_until(lambda t, count=count: len(t.events("config_rejected")) == count)
        assert trial.call().on_cpu() == [2]
    # While the file is bad, other changes go over what it last said.
    trial.session.reconfigure(max_error=0.1)
    assert trial.settle().on_cpu() == [2]
    trial.session.reconfigure(policy="cpu")
    assert all_on_cpu(trial.call().settle())


CANDIDATE = {"policy": "cpu", "candidate": "policy=coverage; pin=op:TANH=cpu,index:0=cpu"}


def test_a_stable_share_of_devices_is_enrolled():
    model = chain(1)

    def enrolled(percent):
        return {
            n
            for n in range(200)
            if Trial(model, device_id=f"device {n}", rollout_percent=percent, **CANDIDATE).report[
                "rollout"
            ]["arm"]
            == "candidate"
        }

    few, more = enrolled(10), enrolled(50)
    assert few < more
    assert 8 <= len(few) <= 35
    assert 75 <= len(more) <= 125


def test_the_candidate_serves_and_each_arm_is_counted():
    trial = Trial(chain(), rollout_percent=0, **CANDIDATE).call(5)
    assert all_on_cpu(trial)
    trial.session.reconfigure(rollout_percent=100)
    assert trial.call(30).on_cpu() == [0, 2]
    rollout = trial.report["rollout"]
    assert [rollout[arm]["calls"] for arm in ("baseline", "candidate")] == [5, 30]
    assert rollout["candidate"]["latency_ms"] > 0


@pytest.mark.parametrize("shadow_share", [0, 1])
@pytest.mark.parametrize("flag", [True, False])
def test_calls_are_counted_whichever_region_is_never_called(flag, shadow_share):
    m, shape = Builder(), (1, 12, 12, 32)
    one, other = m.subgraph(), m.subgraph()
    for branch in (one, other):
        branch.outputs(branch.conv(branch.input(shape), 32))
    inputs = [m.input((1,), "bool"), m.input(shape)]
    y = m.op("IF", inputs, shape, then_subgraph_index=one.number, else_subgraph_index=other.number)
    trial = Trial(m.finish(y), policy="cpu", candidate="policy=coverage", shadow_share=shadow_share)
    trial.call(5, [np.array([flag]), np.ones(shape, np.float32)])
    assert len(trial.report["regions"]) == 2
    assert trial.report["rollout"]["candidate"]["calls"] == 5


def test_a_shadow_runs_and_serves_nothing():
    options = {"candidate": "policy=coverage; max_error=0.2", "shadow_share": 1, "tolerance": 0}
    trial = Trial(chain(), "scale index=5 size=0.1", policy="cpu", **options).call(30)
    rollout = trial.report["rollout"]
    assert (rollout["arm"], rollout["candidate"]["calls"]) == ("shadow", 30)
    assert rollout["candidate"]["error"] == pytest.approx(0.1, rel=1e-3)
    assert trial.counters["planned_runs"] == 0


@pytest.mark.parametrize("shadow_share", [0, 1])
@pytest.mark.parametrize(
    ("more", "fault", "why"),
    [
        ("max_latency_ms=5", "hang size=20 serving=true", "max_latency_ms"),
        ("spot_check_share=1", "scale size=0.0008 serving=true every=4", "fell back"),
    ],
)
def test_a_candidate_that_breaks_its_limits_is_rolled_back_for_good(shadow_share, more, fault, why):
    options = {
        "policy": "cpu",
        "candidate": f"policy=coverage;{more}",
        "shadow_share": shadow_share,
    }
    trial = Trial(chain(), fault, **options)
    trial.call_until(lambda t: t.report["rollout"]["arm"] == "baseline")
    assert why in trial.report["rollout"]["rolled_back"]
    assert all_on_cpu(trial)
    again = Trial(chain(), fault, **options).call_until(lambda t: t.events("rolled_back"))
    assert "earlier start" in again.events("rolled_back")[0]["text"]


@pytest.mark.parametrize("candidate", ["policy", "polisy=cpu", "threads=4"])
def test_a_bad_candidate_is_refused_on_every_device(candidate):
    with pytest.raises(ValueError, match="candidate"):
        Trial(chain(), candidate=candidate, rollout_percent=0)
