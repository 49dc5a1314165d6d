"""The Android layer at work, on glibc and tests/fixtures/android, for `make test-android`."""

import ctypes
import itertools
import json
import os
import random
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import java_hosts
import phones
from hosts import CHECKOUT
from phones import children, in_application, is_running, proc
from small_models import chain as small_model
from trials import Trial, chain

INVALID = 1  # Of deputy_status.
BLOB, RGBA, CPU_READ, CPU_WRITE, GPU_DATA = 0x21, 1, 0x03, 0x30, 1 << 24


@pytest.fixture
def phone(tmp_path):
    return phones.Phone(tmp_path).install()


def serving(model=None, faults=None, **options):
    return Trial(model or chain(), faults, policy="coverage", **options).serve()


def workers():
    return [each for each in children(os.getpid()) if is_running(each)]


def serving_worker():
    """Workers that tune or check run at a lower priority."""
    own = os.getpriority(os.PRIO_PROCESS, 0)
    mapping = [each for each in workers() if "libdeputy_backend_sim.so" in proc(each, "maps")]
    [found] = [each for each in mapping if os.getpriority(os.PRIO_PROCESS, each) == own]
    return found


def wait_until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


# ---- The flat folder ----


def run_real_model(phone, path, origin):
    phone.open()
    trial = serving(path).call(3)
    assert set(trial.targets) == {"sim"} and trial.counters["planned_runs"] >= 3
    assert trial.region["origin"] == origin, trial.region["origin"]
    worker = serving_worker()
    assert Path(f"/proc/{worker}/exe").readlink() == phone.libraries / "libdeputy_worker.so"
    assert children(worker) == []
    assert str(CHECKOUT / "build/lib") not in proc(os.getpid(), "maps") + proc(worker, "maps")


@pytest.mark.parametrize(
    "name", ["tflite/mobilenet_v1_025_224_fp32.tflite", "onnx/mobilenet_v2_035_128_fp32.onnx"]
)
def test_a_real_model_runs_and_its_plan_stays_in_the_applications_cache(
    shared, phone, cache_home, name
):
    phone.call(run_real_model, str(shared / "models" / name), "tuned")
    phone.call(run_real_model, str(shared / "models" / name), "cache")
    assert list((phone.cache / "deputy").iterdir()) and not (cache_home / "deputy").exists()


@in_application
def test_deputy_h_runs_a_model_on_a_second_image_of_litert(phone):
    deputy, model = phone.open().deputy, ctypes.c_void_p()
    data = small_model("tflite")
    opened = deputy.deputy_model_open_memory(data, len(data), None, 0, ctypes.byref(model))
    assert opened == 0, phone.message()
    assert "memfd:forced" in proc(os.getpid(), "maps")
    assert deputy.deputy_model_close(model) == 0


@in_application
def test_the_java_apis_library_serves_as_the_engine(phone):
    (phone.libraries / "libLiteRt.so").rename(phone.libraries / "libtensorflowlite_jni.so")
    phone.open()
    assert set(serving().targets) == {"sim"}


@in_application
def test_data_files_are_built_in_and_outlast_an_emptied_cache(phone):
    phone.open()
    for chip in ("rk3588", "dimensity-9200"):
        trial = Trial(chain(), backends=f"sim:{chip}", policy="coverage", tolerance=0.05).serve()
        assert any(target.startswith("sim") for target in trial.targets)
        [written] = phone.scratch.glob(f"deputy-data-*/devices/{chip}.json")
        assert written.read_bytes() == (CHECKOUT / f"data/devices/{chip}.json").read_bytes()
        shutil.rmtree(phone.scratch)


@in_application
def test_no_backend_is_missing_but_those_that_cannot_work_on_a_phone(phone):
    listed = json.loads(phone.open().text_from("deputy_list_backends", None))["backends"]
    on_linux = CHECKOUT / "build/lib/deputy"
    files = [*on_linux.glob("presets/*"), *on_linux.glob("backends/*")]
    kinds = {file.stem for file in files if file.suffix in (".so", ".json")}
    left_out = {"ethos-u", "executable", "hiai", "openvino", "remote", "rknn"}
    found = {"preset", *(each["kind"] for each in listed)}  # That one only serves manifests.
    assert found == kinds - left_out, found


@in_application
def test_without_word_from_the_application_there_is_tmpdir_and_no_cache(phone):
    os.environ["TMPDIR"] = str(phone.scratch)
    assert phone.deputy.deputy_android_set_application(b"relative", None, None) == INVALID
    assert "absolute" in phone.message()
    assert set(serving().targets) == {"sim"}
    assert list(phone.scratch.glob("deputy-data-*")) and not phone.cache.exists()


@in_application
def test_a_section_of_the_config_file_is_chosen_by_the_chip(phone):
    phone.set("ro.soc.model", "SM8550")
    policies = {"SM8550": "cpu", "MT6985": "energy"}
    sections = [{"when": {"device": chip}, "policy": policy} for chip, policy in policies.items()]
    phone.set("config.json", json.dumps({"version": 1, "sections": sections}))
    phone.open()
    assert Trial(chain(), config=str(phone.root / "config.json")).call().report["policy"] == "cpu"


def test_samples_come_in_the_same_order_as_on_linux(tmp_path):
    files = [CHECKOUT / "src/os/android" / name for name in ("basics.c", "ndk.c")]
    includes = [f"-I{CHECKOUT}/{folder}" for folder in ("src", "include")]
    java_hosts.run("gcc", "-shared", "-fPIC", *includes, *files, "-o", tmp_path / "basics.so")
    ours = ctypes.CDLL(tmp_path / "basics.so").platform_compare_names
    theirs = ctypes.CDLL(None).versionsort
    draw = random.Random(1)
    names = {"".join(draw.choices("00019a._é", k=draw.randint(0, 6))) for _ in range(400)}
    # A dirent has 19 bytes before its name.
    entries = {n: ctypes.pointer(ctypes.c_char_p(bytes(19) + n.encode())) for n in names}
    for a, b in itertools.product(names, repeat=2):
        pair = entries[a], entries[b]
        assert np.sign(ours(*pair)) == np.sign(theirs(*pair)), (a, b)


# ---- Workers ----


@pytest.mark.parametrize("folder", ["system_ext/lib64", "vendor/lib64"])
@in_application
def test_a_worker_finds_a_vendors_driver_that_the_application_cannot_see(phone, folder):
    driver = phone.root / folder / "libneuronusdk_adapter.mtk.so"
    phone.add(driver, CHECKOUT / "build/lib/libneuron_stand_in.so")
    with pytest.raises(OSError):
        ctypes.CDLL(driver.name)
    os.environ["ADSP_LIBRARY_PATH"] = "/mine"
    phone.open()
    trial = serving(backends="", tolerance=0.02)
    assert any(target.startswith("neuron") for target in trial.targets), trial.reasons
    worker = next(each for each in workers() if str(driver) in proc(each, "maps"))
    variables = proc(worker, "environ").split("\0")
    [for_dsp] = [each for each in variables if each.startswith("ADSP_LIBRARY_PATH=")]
    assert for_dsp.startswith(f"ADSP_LIBRARY_PATH=/mine;{phone.libraries};/vendor/")
    assert f"TMPDIR={phone.scratch}" in variables


@in_application
def test_a_delegate_that_the_application_carries_is_tried_unasked(phone):
    def tried():
        return {each["name"] for each in Trial(chain(), backends="").call().report["backends"]}

    phone.open()
    assert "qnn-delegate" not in tried()
    vendor = CHECKOUT / "build/lib/libtflite_vendor.so"
    phone.add(phone.libraries / "libQnnTFLiteDelegate.so", vendor)
    assert "qnn-delegate" in tried()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("missing", "libdeputy_worker.so does not exist"),
        ("forbidden", "Permission denied"),
        ("garbled", "status 127, so the system could not execute or link it"),
        ("unlinkable", "libbionic.so: cannot open shared object file"),
        ("in the APK", "useLegacyPackaging"),
    ],
)
@in_application
def test_the_host_answers_and_logcat_says_why_when_no_worker_starts(phone, damage, cause):
    worker = phone.libraries / "libdeputy_worker.so"
    {
        "missing": worker.unlink,
        "forbidden": lambda: worker.chmod(0o644),
        "garbled": lambda: worker.write_bytes(b"\0" * 100),
        "unlinkable": (phone.system / "libbionic.so").unlink,
        "in the APK": lambda: [each.unlink() for each in phone.libraries.glob("libdeputy_*")],
    }[damage]()
    phone.open()
    trial = Trial(chain(), policy="coverage").call(3)
    assert trial.counters["planned_runs"] == 0 and workers() == []
    lines = phone.lines("logcat")
    assert any(line.startswith("W/deputy: ") and cause in line for line in lines), lines


@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        ("crash", "crash", "signal 11"),
        ("exit", "crash", "exited with status 0"),
        ("hang", "timeout", "no answer"),
    ],
)
@in_application
def test_a_worker_without_a_keeper_is_ended_and_replaced(phone, fault, kind, text):
    phone.open()
    switch = phone.root / "broken"
    trial = serving(faults=f"{fault} serving=true while={switch}", run_timeout_ms=2000)
    first = serving_worker()
    switch.touch()
    trial.call()
    switch.unlink()
    assert text in trial.events(kind)[0]["text"], trial.events(kind)
    before = trial.counters["planned_runs"]
    trial.call_until(lambda t: t.counters["planned_runs"] > before)
    assert serving_worker() != first and not Path(f"/proc/{first}").exists()


def get_killed(phone):
    phone.open()
    trial = serving()
    os.kill(serving_worker(), signal.SIGKILL)
    trial.call_until(lambda t: t.events("crash"))
    assert "signal 9" in trial.events("crash")[0]["text"]


def test_being_killed_by_the_system_is_not_held_against_the_driver(phone):
    for _ in range(4):
        phone.call(get_killed)


@in_application
def test_a_driver_may_print_more_than_a_pipe_holds_and_its_last_words_are_kept(phone):
    source = phone.root / "talker.c"
    source.write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        "__attribute__((constructor)) static void talk(void)"
        '{ for (int i = 0; i <= 50000; i++) fprintf(stderr, "line %d\\n", i); abort(); }'
    )
    java_hosts.run("gcc", "-shared", "-fPIC", source, "-o", phone.libraries / "libtalker.so")
    phone.open()
    report = Trial(chain(), backends="delegate:libtalker.so").call().report
    assert "it last printed: line 49999 | line 50000" in json.dumps(report["backends"])


def hang_for_good(phone):
    phone.open()
    switch, made = phone.root / "broken", []
    options = {"faults": f"hang serving=true while={switch}", "run_timeout_ms": 600000}
    starter = threading.Thread(target=lambda: made.append(serving(**options)))
    starter.start()
    starter.join()
    worker = serving_worker()
    assert not made[0].call(3).events("crash") and serving_worker() == worker
    switch.touch()
    print(worker, flush=True)
    made[0].call()


def test_a_worker_outlives_the_thread_that_started_it_but_not_the_application(phone):
    with phone.start_function(hang_for_good) as application:
        try:
            line = application.stdout.readline()
            assert line, application.stderr.read()
            started = children(application.pid)
            assert int(line) in started
        finally:
            application.kill()
    wait_until(lambda: not any(map(is_running, started)))


@in_application
def test_an_application_never_has_more_than_eight_workers(phone):
    phone.open()
    most, done = 0, threading.Event()

    def count():
        nonlocal most
        while not done.wait(0.002):
            most = max(most, len(workers()))

    counter = threading.Thread(target=count, daemon=True)
    counter.start()
    # Models whose backends have different options cannot share a worker.
    trials = [Trial(chain(), policy="coverage", **{"sim.launch_us": n}).call(2) for n in range(12)]
    done.set()
    counter.join()
    assert 6 <= most <= 8, most
    assert any("8 are running" in line for line in phone.lines("logcat"))
    for trial in trials:
        trial.call()


# ---- Heat ----


@in_application
def test_thermal_headroom_steers_the_plan_and_is_seldom_asked_for(phone):
    phone.open()
    start = time.monotonic()
    trial = serving()
    phone.set("headroom", 0.97)
    trial.call_until(lambda t: t.report["policy"] == "energy")
    # A single NaN must not pass for a phone that has cooled.
    phone.set("headroom", "nan")
    asked = len(phone.lines("asked"))
    trial.call_until(lambda _: len(phone.lines("asked")) > asked)
    phone.set("headroom", 0.9)
    trial.call_until(lambda _: len(phone.lines("asked")) > asked + 1)
    assert not trial.events("cooled")
    phone.set("headroom", 0.5)
    trial.call_until(lambda t: t.report["policy"] == "coverage")
    assert len(phone.lines("asked")) <= 1 + (time.monotonic() - start) / 5


@pytest.mark.parametrize(("status", "policy"), [(1, "coverage"), (2, "energy"), (5, "energy")])
@in_application
def test_android_11_has_only_a_thermal_status(phone, status, policy):
    phone.add(phone.system / "libandroid.so", phones.STAND_INS / "libandroid30.so")
    phone.set("status", status)
    phone.open()
    trial = serving()
    # The battery is read in the same turn as the heat, and each turn ends before the next.
    for percent, count in ((1, 1), (100, 2)):
        assert phone.deputy.deputy_push_battery(ctypes.c_double(percent), False) == 0
        trial.call_until(lambda t, count=count: len(t.events("battery")) == count)
    trial.call_until(lambda t: t.report["policy"] == policy)
    assert bool(trial.events("hot")) == (policy == "energy")


# ---- Hardware buffers ----


def allocate(width, usage=CPU_READ | CPU_WRITE, kind=BLOB):
    window, buffer = ctypes.CDLL("libnativewindow.so"), ctypes.c_void_p()
    description = (ctypes.c_uint32 * 10)(width, 1, 1, kind, usage)
    assert window.AHardwareBuffer_allocate(description, ctypes.byref(buffer)) == 0
    return window, buffer


def holds_buffer(process):
    """The access with which the process has mapped a hardware buffer, if it has."""
    lines = proc(process, "maps").splitlines()
    return [line.split()[1] for line in lines if "hardware-buffer" in line]


@in_application
def test_a_hardware_buffer_reaches_the_worker_without_a_copy(phone):
    deputy, memory = phone.open().deputy, ctypes.c_void_p()
    switch = phone.root / "broken"
    trial = serving(small_model("onnx"), f"crash serving=true while={switch}")
    window, buffer = allocate(256 + 64)
    assert deputy.deputy_android_import_buffer(buffer, 256, ctypes.byref(memory)) == 0
    window.AHardwareBuffer_release(buffer)  # Deputy has its own reference.
    deputy.deputy_memory_data.restype = ctypes.POINTER(ctypes.c_float)
    frame = np.ctypeslib.as_array(deputy.deputy_memory_data(memory), (1, 64))

    def call_on_new_frames():
        before = trial.counters["planned_runs"]
        for _ in range(3):
            frame[:] = trial.inputs()[0]
            trial.call(inputs=[frame])
        assert trial.counters["planned_runs"] == before + 3
        assert holds_buffer(serving_worker()) == ["r--s"]

    call_on_new_frames()
    switch.touch()
    trial.call(inputs=[frame])
    switch.unlink()
    before = trial.counters["planned_runs"]
    trial.call_until(lambda t: t.counters["planned_runs"] > before).serve()
    call_on_new_frames()

    deputy.deputy_memory_free(memory)
    trial.call()
    for process in (os.getpid(), serving_worker()):
        held = [
            str(each.readlink()) for each in Path(f"/proc/{process}/fd").iterdir() if each.exists()
        ]
        assert not holds_buffer(process) and "hardware-buffer" not in str(held)


@in_application
def test_a_hardware_buffer_that_cannot_serve_is_refused_with_the_cure(phone):
    memory = ctypes.c_void_p()
    for buffer, used, cure in [
        (allocate(4096), 4096, "64 bytes more"),
        (allocate(4096), 5000, "64 bytes more"),
        (allocate(4096), 0, "cannot hold 0"),
        (allocate(4096, kind=RGBA), 64, "format BLOB"),
        (allocate(4096, usage=GPU_DATA), 64, "CPU_READ_OFTEN"),
    ]:
        status = phone.deputy.deputy_android_import_buffer(buffer[1], used, ctypes.byref(memory))
        assert (status, memory.value) == (INVALID, None) and cure in phone.message()
    assert not holds_buffer(os.getpid())


# ---- The Java library ----


def play(phone, host, classes, scenario):
    model = java_hosts.small_model(host, phone.root)
    arguments = [
        "OnPhone",
        host.name,
        scenario,
        model,
        1e-4,
        "backends=sim:ideal",
        "policy=coverage",
    ]
    folders = [phone.libraries, phone.system]
    settings = {"preload": phone.system / "libbionic.so", "env": {"PHONE": str(phone.root)}}
    host.java(classes, folders, *arguments, cwd=phone.root, **settings)


def compile_application(host, folder):
    files = java_hosts.sources(phones.MODULE / "src/main/java", Path(__file__).parent / "classes")
    return java_hosts.javac(folder, java_hosts.files_for(host) + files, [host.classes])


@pytest.mark.parametrize("name", ["Lite", "Ort"])
def test_a_java_application_gives_its_folders_and_battery_unasked(phone, name):
    host = java_hosts.host_named(name)
    classes = compile_application(host, phone.root / "classes")
    ids = set()
    for _ in range(2):
        play(phone, host, [classes], "followsTheBattery")
        ids.add((phone.root / "data/no_backup/deputy-device-id").read_text())
    assert len(ids) == 1 and len(ids.pop()) == 36
    assert list((phone.cache / "deputy").iterdir()) and list(phone.scratch.glob("deputy-data-*"))
    assert any(
        line.startswith("W/deputy: ") and "battery" in line for line in phone.lines("logcat")
    )


def test_the_doctor_passes_a_sound_device_on_a_phone(phone):
    host = java_hosts.host_named("Ort")
    play(phone, host, [compile_application(host, phone.root / "classes")], "seesTheDoctor")
    checks = json.loads((phone.root / "doctor.json").read_text())["checks"]
    assert {check["outcome"] for check in checks} == {"passed"}, checks
    assert "crash" in {check["check"] for check in checks}
    assert list(phone.scratch.glob("deputy-data-*/doctor/device-nodes.json"))


def test_a_shrunk_java_application_still_works(phone):
    """ProGuard gets the module's keep rules, and renames or drops the rest of Deputy's classes."""
    host = java_hosts.host_named("Ort")
    classes = compile_application(host, phone.root / "classes")
    own, shrunk = phone.root / "own", phone.root / "shrunk.jar"
    files = java_hosts.sources(java_hosts.LIBRARY, phones.MODULE / "src/main/java")
    files = [file for file in files if file.stem != "DeputyDelegate"]
    java_hosts.javac(own, files, [classes, host.classes], "--release", "8", "-implicit:none")
    shutil.rmtree(classes / "dev")
    java_hosts.run(
        "proguard", "-injars", own, "-outjars", shrunk, "-libraryjars", host.classes,
        "-libraryjars", phones.android_jar() / "android.jar", "-dontoptimize",
        "-dontwarn android.hardware.HardwareBuffer",
        "-keep public class dev.deputy.* { public *; }", f"@{phones.MODULE}/consumer-rules.pro",
    )  # fmt: skip
    assert "dev/deputy/Startup" not in java_hosts.run("jar", "tf", shrunk).stdout
    for scenario in ("sharesAHardwareBuffer", "refusesMistakes"):
        play(phone, host, [classes, shrunk], scenario)
