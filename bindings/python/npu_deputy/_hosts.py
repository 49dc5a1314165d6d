"""Attaching Deputy to LiteRT and to ONNX Runtime."""

import atexit
import ctypes
import functools
import importlib
import inspect
import os
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from . import _library
from ._options import Value, as_text

_PROVIDER = "Deputy"
_KERNEL_MODES = {"BUILTIN_WITHOUT_DEFAULT_DELEGATES": "builtin", "BUILTIN_REF": "reference"}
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


def _interpreter_settings(arguments: Mapping[str, Any]) -> str:
    """An Interpreter's arguments, in the words of a CompiledModel's CPU options."""
    lines = []
    resolver = getattr(arguments.get("experimental_op_resolver_type"), "name", "")
    # With the latest features, the host ignores the resolver that it is given.
    if resolver in _KERNEL_MODES and not arguments.get(
        "experimental_default_delegate_latest_features"
    ):
        lines.append(f"kernel_mode = {_KERNEL_MODES[resolver]}")
    if arguments.get("experimental_preserve_all_tensors"):
        lines.append("preserve_all_tensors = true")
    return "\n".join(lines)


@functools.cache
def _observant(host_delegate: Any) -> Any:
    """The host's Delegate class, extended to learn how its Interpreter was asked to run.

    LiteRT shows a delegate neither its op resolver nor, in 2.14, preserve_all_tensors, and keeps
    neither. But the Interpreter's constructor, which has them as arguments, calls this method.
    """

    class Delegate(host_delegate):  # type: ignore[misc]
        def _get_native_delegate_pointer(self) -> int:
            pointer: int = super()._get_native_delegate_pointer()
            caller = getattr(inspect.currentframe(), "f_back", None)
            if caller and "experimental_op_resolver_type" in caller.f_code.co_varnames:
                _library.follow_host(pointer, _interpreter_settings(caller.f_locals))
            return pointer

    return Delegate


def delegate(**options: Value) -> Any:
    """A delegate for one `Interpreter`'s `experimental_delegates`."""
    host = _import_engine("litert", "ai_edge_litert.interpreter", "tflite_runtime.interpreter")
    loaded = host.load_delegate(delegate_path(), as_text(options))
    loaded.__class__ = _observant(host.Delegate)
    return loaded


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


def _tell_disabled_optimizers(out: int, size: int) -> None:
    """InferenceSession shows `disabled_optimizers` to no provider, but it is this call's caller."""
    # A variable that held this frame would make a cycle, and keep the caller's session alive.
    caller = getattr(inspect.currentframe(), "f_back", None)
    if caller and caller.f_globals.get("__name__", "").startswith("onnxruntime."):
        names = ";".join(sorted(caller.f_locals.get("disabled_optimizers") or ())).encode()
        ctypes.memmove(out, names, min(len(names), size - 1))


@functools.cache
def _watch_disabled_optimizers() -> object:
    """Returns the callback, which the cache keeps alive."""
    query = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(_tell_disabled_optimizers)
    set_query = _library.load().deputy_provider_set_optimizer_query
    set_query(query)
    atexit.register(set_query, None)
    return query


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
        _watch_disabled_optimizers()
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
