"""What users install: `cmake --install`, the wheel, the source distribution and a git URL."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hosts
import onnx_models
import programs
import tflite_models

ENTRY_POINTS = {
    "CreateEpFactories",
    "ReleaseEpFactory",
    "RegisterCustomOps",
    "tflite_plugin_create_delegate",
    "tflite_plugin_destroy_delegate",
    "deputy_delegate_follow_host",
    "deputy_provider_bind",
    "deputy_session_flush",
}
C_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread|ld-linux[\w-]*)\.so\.\d")
ON_OPENVINO = ["--backends", "openvino", "--policy", "coverage", "--strict"]


def run(*command, status=0, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert (done.returncode == 0) == (status == 0), done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def binaries(prefix):
    files = [f for folder in ("bin", "lib") for f in (prefix / folder).rglob("*") if f.is_file()]
    found = [f for f in files if not f.is_symlink() and f.read_bytes()[:4] == b"\x7fELF"]
    assert len(found) >= 5
    return found


def dynamic_entries(file, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", file))


def exported(file):
    return set(run("nm", "--dynamic", "--defined-only", "--just-symbols", file).split())


def check_main_job(deputy, folder, *flags, env=None):
    """Runs a model of each format on OpenVINO, and compares with its host's answer."""
    m = tflite_models.Builder()
    models = {
        "model.tflite": m.finish(m.conv(m.input((1, 8, 8, 4)), 4)),
        "model.onnx": onnx_models.convnet().SerializeToString(),
    }
    for name, model in models.items():
        alone = hosts.load(model)
        inputs = alone.random_inputs()
        (folder / name).write_bytes(model)
        np.save(folder / "input.npy", inputs[0])
        files = [name, "--input", "input.npy", "--output", "out", "--report", "report.json"]
        run(deputy, "run", *files, *ON_OPENVINO, *flags, cwd=folder, env=env)
        answer = np.load(folder / "out" / "output_0.npy")
        assert hosts.relative_error(answer, alone.run(inputs)[0]) < 0.01
        report = json.loads((folder / "report.json").read_text())
        assert report["slices"][0]["target"].startswith("openvino")


def check_exec(deputy, python, folder, env=None):
    """Runs a program that knows nothing of Deputy, with a model of each format on OpenVINO."""
    programs.write_models(folder)
    program = programs.write(folder, "onnx(providers=['CPUExecutionProvider']), lite()")
    command = [deputy, "exec", *ON_OPENVINO, "--", python, program]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name in ("net.onnx", "net.tflite"):
        assert re.search(rf"^deputy: {name}: .* nodes run on openvino", done.stderr, re.M), (
            done.stderr
        )


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    """An installation that has been moved since, to a name with a space."""
    first = tmp_path_factory.mktemp("install") / "first"
    run("cmake", "--install", build_folder, "--prefix", first)
    return first.rename(first.with_name("deputy prefix"))


def test_an_installation_has_every_part(prefix):
    for part in (
        "include/deputy/deputy.h",
        "include/deputy/backend.h",
        "lib/libdeputy.so.0",
        "share/man/man1/deputy.1",
        "share/bash-completion/completions/deputy",
        "share/doc/deputy/NOTICE",
    ):
        assert (prefix / part).is_file(), part
    assert not (prefix / "lib" / "deputy" / "packages").exists()
    assert dynamic_entries(prefix / "lib" / "libdeputy.so", "SONAME") == ["libdeputy.so.0"]


def test_only_the_public_names_are_exported(prefix):
    header = (prefix / "include" / "deputy" / "deputy.h").read_text()
    declared = set(re.findall(r"^DEPUTY_EXPORT[^(]*?(\w+)\(", header, re.MULTILINE))
    assert exported(prefix / "lib" / "libdeputy.so") == declared | ENTRY_POINTS
    for backend in prefix.glob("lib/deputy/backends/*.so"):
        assert exported(backend) == {"deputy_backend"}, backend.name


def test_libraries_are_sought_only_beside_the_installation(prefix):
    for file in binaries(prefix):
        for entry in ":".join(dynamic_entries(file, "R(?:UN)?PATH") or ["$ORIGIN"]).split(":"):
            assert entry.startswith("$ORIGIN"), file


def test_programs_build_with_cmake_and_with_pkg_config(prefix, tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <deputy/deputy.h>\n#include <stdio.h>\n"
        "int main(void) { return puts(deputy_version()) < 0; }\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(deputy 0.1 REQUIRED)\n"
        "add_executable(user main.c)\ntarget_link_libraries(user deputy::deputy)\n"
    )
    run("cmake", "-S.", "-Bbuild", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)

    lib = prefix / "lib"
    env = {**os.environ, "PKG_CONFIG_PATH": str(lib / "pkgconfig"), "LD_LIBRARY_PATH": str(lib)}
    version = run("pkg-config", "--modversion", "deputy", env=env)
    flags = run("pkg-config", "--cflags", "--libs", "deputy", env=env)
    run("sh", "-c", f"cc main.c {flags}", cwd=tmp_path)
    assert run(tmp_path / "build" / "user") == run(tmp_path / "a.out", env=env) == version


def test_an_installation_works_without_python(prefix, build_folder, tmp_path):
    packages = build_folder / "lib" / "deputy" / "packages"
    libraries = {
        "--litert-library": "ai_edge_litert/libLiteRt.so",
        "--onnxruntime-library": "onnxruntime/capi/libonnxruntime.so*",
        "--openvino.library": "openvino/libs/libopenvino_c.so*",
    }
    flags = [f"{flag}={next(packages.glob(file))}" for flag, file in libraries.items()]
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "ORT_DISABLE_TELEMETRY": "1"}
    check_main_job(prefix / "bin" / "deputy", tmp_path, *flags, env=env)


def test_an_installation_takes_the_engines_of_the_program_that_it_runs(prefix, tmp_path):
    check_exec(prefix / "bin" / "deputy", sys.executable, tmp_path)


def test_an_error_names_a_cure_that_works_for_an_installation(prefix, build_folder, tmp_path):
    programs.write_models(tmp_path)
    deputy, link = prefix / "bin" / "deputy", prefix / "lib" / "deputy" / "packages"
    for option, said in {
        "litert_library": run(deputy, "plan", "net.tflite", status=1, cwd=tmp_path),
        "onnxruntime_library": run(deputy, "plan", "net.onnx", status=1, cwd=tmp_path),
        "openvino.library": run(deputy, "backends", "--json"),
    }.items():
        assert option in said and "loader's path" in said and f"as {link}" in said
        assert "npu-deputy[" not in said
    link.symlink_to(build_folder / "lib" / "deputy" / "packages")
    try:
        run(deputy, "run", "net.onnx", "--policy", "cpu", cwd=tmp_path)
    finally:
        link.unlink()


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, hosts.CHECKOUT)
    return folder


def requirement(source, dist):
    if source == "git":
        return f"git+{hosts.CHECKOUT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", dist, hosts.CHECKOUT)
        (wheel,) = dist.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            assert any("third-party/libjansson" in name for name in archive.namelist())
        return wheel.as_uri()
    return next(dist.glob("*.tar.gz")).as_uri()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_installs_it_into_a_fresh_environment(source, dist, tmp_path):
    venv = tmp_path / "fresh env"
    python, deputy = venv / "bin" / "python", venv / "bin" / "deputy"
    run(sys.executable, "-m", "venv", venv)
    run(python, "-m", "pip", "install", requirement(source, dist))

    (package,) = venv.glob("lib/*/site-packages/npu_deputy")
    for file in binaries(package):
        for needed in dynamic_entries(file, "NEEDED"):
            assert C_LIBRARY.fullmatch(needed) or (package / "lib" / needed).is_file(), needed

    (tmp_path / "model.onnx").write_bytes(onnx_models.convnet().SerializeToString())
    complaint = run(deputy, "plan", "model.onnx", status=1, cwd=tmp_path)
    assert "npu-deputy[onnxruntime]" in complaint
    assert "npu-deputy[openvino]" in run(deputy, "backends")

    extras = "npu-deputy[litert,onnxruntime,openvino]"
    run(python, "-m", "pip", "install", "--no-compile", extras)
    check_main_job(deputy, tmp_path)
    check_exec(deputy, python, tmp_path)
    script = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import hosts\n"
        "for name in ('model.tflite', 'model.onnx'):\n"
        "    model = hosts.load(name, {'backends': 'openvino', 'policy': 'coverage'})\n"
        "    model.run(model.random_inputs())\n"
        "    model.session.wait()\n"
        "    print(model.session.report().slices[0].target)\n"
    )
    assert run(python, "-c", script, cwd=tmp_path).count("openvino") == 2
