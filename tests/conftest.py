"""Fixtures that every test may use, and the last line of a run."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hosts import CHECKOUT, SHARED

# Before any engine is imported: ONNX Runtime and OpenVINO send telemetry by default.
os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true", HF_HUB_DISABLE_TELEMETRY="1")
# The user's own settings must not steer the tests, and their models stay where they are.
for name in [name for name in os.environ if name.startswith("DEPUTY_")]:
    del os.environ[name]
# Most test models are so small that Deputy would leave them to the host, and so test nothing.
os.environ["DEPUTY_STEP_ASIDE"] = "false"
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface")
)


@pytest.fixture(scope="session", autouse=True)
def _cache_for_wider_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True)
def cache_home(tmp_path_factory, monkeypatch):
    """This test's own XDG_CACHE_HOME, so that Deputy's cache starts empty."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


@pytest.fixture
def named_cache(cache_home, monkeypatch):
    """Names the cache, so that it also keeps the slices of a model that is loaded from bytes."""
    monkeypatch.setenv("DEPUTY_CACHE_DIR", str(cache_home / "deputy"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and inputs."""
    if not (SHARED / "models").is_dir():
        pytest.skip("needs the real models and inputs in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def openvino_provider():
    """The library of OpenVINO's plug-in for ONNX Runtime."""
    package = pytest.importorskip("onnxruntime_ep_openvino")
    if "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("OpenVINO's provider offers only Intel's devices")
    return package.get_library_path()


@pytest.fixture(scope="session")
def vendor_set():
    """vendor_set("armnn") skips the test unless `make test-vendors` could set that up."""

    def need(name):
        if not (CHECKOUT / ".venv" / f"ready-{name}").exists():
            errors = CHECKOUT / ".venv" / f"errors-{name}"
            lines = errors.read_text().splitlines() if errors.exists() else []
            why = [line for line in lines if not line.startswith("make")][-1:]
            pytest.skip(": ".join([f"needs {name}, which `make test-vendors` sets up", *why]))
        return CHECKOUT / ".venv" / name

    return need


@pytest.fixture
def lavapipe(monkeypatch):
    """Makes Mesa's software Vulkan driver the only one. Workers inherit this."""
    conda = CHECKOUT / ".venv" / "conda-vendors"
    drivers = sorted(conda.glob("share/vulkan/icd.d/lvp_icd*.json"))
    if not drivers:
        pytest.skip("needs lavapipe, which `make test-vendors` installs")
    monkeypatch.setenv("VK_DRIVER_FILES", str(drivers[0]))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(conda / "lib"))


@pytest.fixture(scope="session")
def build_folder():
    return CHECKOUT / "build"


@pytest.fixture(scope="session")
def cli(build_folder):
    """cli("plan", model, status=0, env={...}) runs `deputy`, and returns a CompletedProcess.

    It checks the exit status unless `status` is None. Other keywords go to subprocess.run.
    """

    def run(*arguments, status=0, env=None, timeout=600, **more):
        done = subprocess.run(
            [build_folder / "bin" / "deputy", *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, **(env or {})},
            timeout=timeout,
            **more,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def install_preset(build_folder, tmp_path, monkeypatch):
    """Installs a shipped preset as `board`, with the test vendor's library and these changes."""
    monkeypatch.setenv("DEPUTY_BACKEND_PATH", str(tmp_path))
    shutil.copy(build_folder / "lib" / "libtflite_vendor.so", tmp_path / "libvendor.so.3")

    def install(shipped, compiler=None, **changes):
        manifest = json.loads((CHECKOUT / "data" / "presets" / f"{shipped}.json").read_text())
        library = f"{tmp_path}/libvendor.so.*"
        manifest.update(arguments=["libabsent.so", library], detect=[library], **changes)
        manifest.get("compiler", {}).update(compiler or {})
        (tmp_path / "board.json").write_text(json.dumps(manifest))

    return install


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    line = f"{count('passed', 'xpassed')} passed, {count('failed', 'error')} failed"
    skipped = count("skipped", "xfailed")
    reporter.write_line(f"{line}, {skipped} skipped" if skipped else line)
