"""The Java library, under TFLite's and ONNX Runtime's own Java APIs. `make test-java` runs this."""

import json

import pytest

import java_hosts
from java_hosts import BUILD, LIBRARY

BOTH = pytest.mark.parametrize("host", ["Lite", "Ort"], indirect=True)
ON_SIM = {"backends": "sim:ideal", "policy": "coverage"}


@pytest.fixture(scope="session")
def host(request, tmp_path_factory):
    found = java_hosts.host_named(request.param)
    classes = tmp_path_factory.mktemp("classes")
    return found, java_hosts.javac(classes, java_hosts.files_for(found), [found.classes])


@pytest.fixture
def play(host, tmp_path):
    """Runs one of programs/Scenarios.java, and gives the reports that it left, by name."""
    api, classes = host

    def run(scenario, model=None, tolerance=1e-4, **options):
        model = model or java_hosts.small_model(api, tmp_path)
        given = [f"{key}={value}" for key, value in options.items()]
        arguments = ["Scenarios", api.name, scenario, model, tolerance, *given]
        api.java([classes], [BUILD / "lib"], *arguments, cwd=tmp_path)
        return {file.stem: json.loads(file.read_text()) for file in tmp_path.glob("*.json")}

    return run


def targets(report):
    return {node["target"] for node in report["nodes"]}


def kinds(report):
    return [event["kind"] for event in report["events"]]


@pytest.mark.parametrize(
    ("host", "name", "backend", "tolerance"),
    [
        ("Lite", "tflite/mobilenet_v1_025_224_fp32.tflite", "openvino", 0.02),
        ("Lite", "tflite/mlperf_resnet8_fp32.tflite", "sim:ideal", 1e-4),
        ("Lite", "tflite/mlperf_anomaly_int8.tflite", "sim:ideal", 0.03),
        ("Ort", "onnx/mnist_cnn_fp32.onnx", "openvino", 0.02),
        ("Ort", "onnx/mobilenet_v2_035_128_fp32.onnx", "sim:ideal", 1e-4),
    ],
    indirect=["host"],
)
def test_a_real_model_runs_on_a_backend(play, shared, name, backend, tolerance):
    model = shared / "models" / name
    report = play("serves", model, tolerance, backends=backend, policy="coverage")["serving"]
    assert any(target.startswith(backend.split(":")[0]) for target in targets(report))
    assert report["counters"]["planned_runs"] >= 5


@BOTH
def test_one_line_with_no_options_attaches(play):
    assert play("withDefaults")["first"]["counters"]["runs"] == 1


@BOTH
def test_values_of_any_type_go_in_and_reports_of_every_form_come_out(play, cli, tmp_path):
    left = play("reports", policy="coverage")
    assert "猫 😀" in json.dumps(left["written"], ensure_ascii=False)
    assert {"first", "second"} <= {backend["name"] for backend in left["serving"]["backends"]}
    assert "sim" in json.dumps(left["backends"])
    assert (tmp_path / "plans.deputy").stat().st_size > 0
    assert (tmp_path / "version").read_text() == cli("--version").stdout.split()[-1]


@BOTH
def test_a_wait_runs_out_is_interrupted_and_ends(play, tmp_path):
    play("waits", **ON_SIM, **{"sim.faults": f"hang in=compile size=2000 while={tmp_path}/slow"})


@BOTH
def test_reconfiguring_takes_effect_and_a_wrong_change_does_not(play):
    left = play("reconfigures", **ON_SIM)
    assert left["refused"]["policy"] == "coverage" and targets(left["refused"]) == {"sim"}
    assert targets(left["changed"]) == {"cpu"}


@BOTH
def test_pushed_readings_reach_the_governor(play, tmp_path):
    report = play("pushesReadings", **ON_SIM, max_temperature_c=70, sysfs_root=tmp_path)["hot"]
    assert {"battery", "hot", "cooled"} <= set(kinds(report))


@BOTH
def test_mistakes_are_exceptions(play):
    play("refusesMistakes", **ON_SIM)


@BOTH
def test_a_crashing_driver_leaves_the_jvm_answering(play, tmp_path):
    faults = {"sim.faults": f"crash serving=true while={tmp_path}/broken"}
    assert "crash" in kinds(play("survivesACrash", **ON_SIM, **faults)["crashed"])


@pytest.mark.parametrize("host", ["Ort"], indirect=True)
def test_each_model_leads_to_its_own_session(play):
    play("tellsSessionsApart", **ON_SIM)


@pytest.mark.parametrize("host", ["Ort"], indirect=True)
def test_deputys_memory_reaches_the_worker_without_a_copy(play):
    play("sharesMemory", **ON_SIM)


def test_the_library_is_java_8_without_a_warning(tmp_path):
    apis = [java_hosts.host_named(name).classes for name in ("Lite", "Ort")]
    strict = [
        "--release",
        "8",
        "-Xlint:all,-classfile,-options",
        "-Xdoclint:all,-missing",
        "-Werror",
    ]
    java_hosts.javac(tmp_path, java_hosts.sources(LIBRARY), apis, *strict)
