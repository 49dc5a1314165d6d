"""Drives Rockchip's two packages: rknn-toolkit2 compiles and simulates, and rknn-toolkit-lite2 runs
on a board. Each is imported when it is first needed, since the toolkit takes seconds."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.metadata
import logging
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from deputy_backend import Failure, log

TOOLKIT, LITE = "rknn-toolkit2", "rknn-toolkit-lite2"
OLDEST_RELEASE = (2, 3)
OLDEST_WITH_TFLITE_ON_ARM = (2, 5)
RUNTIME, DEVICE_TREE = "/usr/lib/librknnrt.so", "/proc/device-tree/compatible"
NEWEST_OPSET = 19
BROKEN_RULES = ["fuse_pad_into_conv"]  # It crashes on MobileNetV2.

_LAYER = re.compile(
    r"\] \d+ +(?P<op>\S+) +\S+ +(?P<processor>[NCG]PU) "
    r".*? \d+/\d+/(?P<cycles>\d+) +\d+ *(?P<name>.*)"
)


@dataclass(frozen=True)
class Layer:
    op: str
    processor: str
    cycles: int  # 0 for many ops that do take time.
    name: str


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_installed(package: str) -> bool:
    return any(True for _ in importlib.metadata.distributions(name=package))


def find_version(package: str) -> str:
    fix = (
        f"run `pip install -U {package}` in an environment of its own, "
        "and name that Python in the option `python`"
    )
    try:
        version = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise Failure(f"{sys.executable} has no {package}; {fix}", "unavailable") from None
    if release_of(version) < OLDEST_RELEASE:
        oldest = ".".join(map(str, OLDEST_RELEASE))
        raise Failure(f"{package} {version} is older than {oldest}; {fix}", "unavailable")
    return version


def _import(module: str, package: str) -> Any:
    os.environ["TQDM_DISABLE"] = "1"  # Progress bars would crowd out the last words before a crash.
    try:
        return importlib.import_module(module)
    except Exception as error:  # A clash between its dependencies can raise anything.
        raise Failure(
            f"{package} {find_version(package)} cannot be imported: {error}; "
            "install it with its dependencies, in an environment of its own",
            "unavailable",
        ) from None


@contextlib.contextmanager
def _output_into(file: IO[str]) -> Iterator[None]:
    saved = [os.dup(1), os.dup(2)]
    try:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for descriptor, copy in enumerate(saved, 1):
            os.dup2(copy, descriptor)
            os.close(copy)


def _complaint(text: str) -> str:
    """The exception that ends a traceback, or else the last error, or else the last line."""
    exceptions = re.findall(r"^(?:\w*Error|Exception|\w+(?:\.\w+)+): (?!Traceback)(.*)", text, re.M)
    errors = re.findall(r"^E (?!.*version:)(.*)", text, re.M)
    return str((exceptions or errors or text.splitlines() or ["no reason given"])[-1])


class _StepFailure(Failure):
    def __init__(self, what: str, printed: str) -> None:
        super().__init__(f"RKNN cannot {what}: {_complaint(printed)}")
        self.printed = printed


def _perform(what: str, step: Callable[[], int]) -> str:
    """Returns what the step printed, which is the only account that the packages give."""
    thrown = ""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        with _output_into(file):
            try:
                status = step()
            except (Exception, SystemExit) as error:
                status, thrown = -1, f"\n{type(error).__name__}: {error}"
        file.seek(0)
        printed = re.sub(r"\x1b\[[0-9;]*m", "", file.read() + thrown)
    log("debug", printed)
    if status != 0:
        raise _StepFailure(what, printed)
    return printed


def _lower_opset(path: Path) -> None:
    import onnx

    model = onnx.load(path)
    if any(not each.domain and each.version > NEWEST_OPSET for each in model.opset_import):
        try:
            onnx.save(onnx.version_converter.convert_version(model, NEWEST_OPSET), path)
        except Exception:
            raise Failure(
                f"RKNN reads opsets up to {NEWEST_OPSET}, which lack this form of the op",
                "unsupported",
            ) from None


def _read_layers(printed: str) -> list[Layer]:
    table = printed.rpartition("Network Layer Information Table")[2].partition("Information Table")[
        0
    ]
    layers = [
        Layer(row["op"], row["processor"], int(row["cycles"]), row["name"].strip())
        for row in _LAYER.finditer(table)
    ]
    if not layers:
        raise Failure("RKNN printed no table of layers, so it is not known what runs on the NPU")
    return layers


class Build:
    """A model compiled by the toolkit, which also holds its simulator."""

    def __init__(self, platform: str, model: bytes, suffix: str) -> None:
        api = _import("rknn.api", TOOLKIT)
        self._is_simulating = False
        home = Path.cwd()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)  # It drops a copy of the model there at each stage.
            try:
                path = Path(folder, "slice" + suffix)
                path.write_bytes(model)
                if suffix == ".onnx":
                    _lower_opset(path)
                printed = _perform("compile it", lambda: self._compile(api, platform, path))
            finally:
                os.chdir(home)
        self.layers = _read_layers(printed)

    def _compile(self, api: Any, platform: str, path: Path) -> int:
        toolkit = self._toolkit = api.RKNN(verbose=True)  # Only then does it print the layers.
        weakref.finalize(self, toolkit.release)
        load = toolkit.load_onnx if path.suffix == ".onnx" else toolkit.load_tflite
        # Level 3 changes a quantised model's arithmetic.
        status = toolkit.config(
            target_platform=platform, optimization_level=2, disable_rules=BROKEN_RULES
        )
        return int(status or load(str(path)) or toolkit.build(do_quantization=False))

    def export(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "slice.rknn")
            _perform("export it", lambda: self._toolkit.export_rknn(str(path)))
            return path.read_bytes()

    def simulator(self) -> Any:
        if not self._is_simulating:
            _perform("start its simulator", self._toolkit.init_runtime)
        self._is_simulating = True
        return self._toolkit


@contextlib.contextmanager
def _keeping_log_levels() -> Iterator[None]:
    """Lite renames Python's log levels, and PyTorch, which the toolkit needs, then fails."""
    tables = {name: dict(vars(logging)[name]) for name in ("_nameToLevel", "_levelToName")}
    try:
        yield
    finally:
        vars(logging).update(tables)


def _explain_start(failure: _StepFailure) -> Failure:
    printed = failure.printed
    if "device-tree" in printed and not Path(DEVICE_TREE).exists():
        fix = f"{LITE} needs {DEVICE_TREE}; in a container, mount it or unmask /sys/firmware"
    elif "librknnrt.so" in printed and not Path(RUNTIME).exists():
        fix = f"{LITE} loads only {RUNTIME}; put the library there, or a link to it"
    else:
        return Failure(f"{failure}; librknnrt.so must be of release {find_version(LITE)}")
    return Failure(fix, "unavailable")


def start_on_board(model: bytes, cores: int) -> Any:
    """The caller releases the runtime."""
    with _keeping_log_levels(), tempfile.NamedTemporaryFile(suffix=".rknn") as file:
        lite = _import("rknnlite.api", LITE).RKNNLite
        mask = (lite.NPU_CORE_AUTO, lite.NPU_CORE_0_1, lite.NPU_CORE_0_1_2)[cores - 1]
        runtime = lite()
        Path(file.name).write_bytes(model)
        try:
            _perform(
                "start it on the NPU",
                lambda: runtime.load_rknn(file.name) or runtime.init_runtime(core_mask=mask),
            )
        except _StepFailure as failure:
            runtime.release()
            raise _explain_start(failure) from None
    return runtime


def check_runtime() -> None:
    """Lite looks for its library and the device tree before it reads a model, so any bytes do."""
    try:
        start_on_board(bytes(64), cores=1).release()
    except Failure as failure:
        if failure.code == "unavailable":
            raise
