"""Attaching Deputy to LiteRT and to ONNX Runtime."""

import ctypes
import importlib
import os
import threading
from types import ModuleType
from typing import Any

from . import _library
from ._options import Value, as_text

_PROVIDER = "Deputy"
_registering = threading.Lock()


def _import_engine(extra: str, *modules: str) -> ModuleType:
    for module in modules:
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if error.name != module.partition(".")[0]:
                raise
    package = modules[0].partition(".")[0]
    raise ImportError(f"{package} is not installed: pip install 'npu-deputy[{extra}]'")


def delegate_path() -> str:
    """The library to give to LiteRT's `load_delegate`."""
    return str(_library.PATH)


def delegate(**options: Value) -> Any:
    """A delegate for one `Interpreter`'s `experimental_delegates`."""
    host = _import_engine("litert", "ai_edge_litert.interpreter", "tflite_runtime.interpreter")
    return host.load_delegate(delegate_path(), as_text(options))


def compiled_model(
    model: str | os.PathLike[str] | bytes, host_options: Any = None, /, **options: Value
) -> Any:
    """LiteRT's `CompiledModel`, with Deputy attached. `host_options` is LiteRT's `Options`."""
    host = _import_engine("litert", "ai_edge_litert.compiled_model")
    attached = delegate(**options)
    folder = _library.PREFIX / "lib" / "deputy" / "litert"
    accelerator = ctypes.CDLL(str(folder / "libLiteRtGpuAccelerator.so"))
    environment = host.Environment.create(runtime_path=str(folder))
    load = host.CompiledModel.from_buffer
    if not isinstance(model, bytes):
        load, model = host.CompiledModel.from_file, os.fspath(model)
    accelerator.deputy_accelerator_use(ctypes.c_void_p(attached._get_native_delegate_pointer()))
    try:
        compiled = load(model, environment=environment, options=host_options)
    finally:
        accelerator.deputy_accelerator_use(None)
    compiled._delegates = [attached]  # As an Interpreter keeps its own.
    return compiled


def add_to(session_options: Any, /, **options: Value) -> None:
    """Makes Deputy the next provider of the sessions that are created with `session_options`."""
    host = _import_engine("onnxruntime", "onnxruntime")
    if tuple(map(int, host.__version__.split(".")[:2])) < (1, 24):
        raise ImportError(
            f"Deputy needs onnxruntime 1.24 or later, and this is {host.__version__}: "
            "pip install --upgrade 'npu-deputy[onnxruntime]'"
        )
    texts = as_text(options)
    # Python's InferenceSession answers a provider's error by quietly trying again without it.
    _library.check_options(texts)

    def devices() -> list[Any]:
        return [device for device in host.get_ep_devices() if device.ep_name == _PROVIDER]

    with _registering:
        if not devices():
            host.register_execution_provider_library(_PROVIDER, delegate_path())
    session_options.add_provider_for_devices(devices()[:1], texts)


def session_number(attached: Any) -> int:
    """Deputy's number for the session behind a host's object, or 0 if there is none."""
    library = _library.load()
    if hasattr(attached, "set_ep_dynamic_options"):
        attached.set_ep_dynamic_options({"deputy.identify": "1"})
        return int(library.deputy_provider_session())
    for each in getattr(attached, "_delegates", [attached]):
        # Another library's delegate must not be read as one of ours.
        if getattr(getattr(each, "_library", None), "_handle", None) == library._handle:
            pointer = ctypes.c_void_p(each._get_native_delegate_pointer())
            return int(library.deputy_delegate_session(pointer))
    return 0
