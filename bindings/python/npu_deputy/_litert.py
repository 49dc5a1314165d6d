"""Attaching Deputy to LiteRT's Interpreter and CompiledModel."""

import contextvars
import ctypes
import dataclasses
import functools
import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from . import _automatic, _imports, _library
from ._options import Value, as_text

INTERPRETERS = (
    "ai_edge_litert.interpreter",
    "tflite_runtime.interpreter",
    "tensorflow.lite.python.interpreter",
)
COMPILED_MODELS = "ai_edge_litert.compiled_model"

_ACCELERATORS = _library.PREFIX / "lib" / "deputy" / "litert"
_KERNEL_MODES = {"BUILTIN_WITHOUT_DEFAULT_DELEGATES": "builtin", "BUILTIN_REF": "reference"}
_is_compiling = contextvars.ContextVar("is_compiling", default=False)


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


def _load_delegate(host: ModuleType, options: dict[str, str]) -> Any:
    loaded = host.load_delegate(_library.delegate_path(), options)
    loaded.__class__ = _observant(host.Delegate)
    return loaded


def delegate(**options: Value) -> Any:
    """A delegate for one `Interpreter`'s `experimental_delegates`."""
    return _load_delegate(_imports.engine("litert", *INTERPRETERS), as_text(options))


def _compile(attached: Any, load: Callable[[], Any]) -> Any:
    """`load` must use an environment whose accelerators are Deputy's."""
    accelerator = ctypes.CDLL(str(_ACCELERATORS / "libLiteRtGpuAccelerator.so"))
    accelerator.deputy_accelerator_use(ctypes.c_void_p(attached._get_native_delegate_pointer()))
    before = _is_compiling.set(True)
    try:
        compiled = load()
    finally:
        _is_compiling.reset(before)
        accelerator.deputy_accelerator_use(None)
    compiled._delegates = [attached]  # As an Interpreter keeps its own.
    return compiled


def compiled_model(
    model: str | os.PathLike[str] | bytes, host_options: Any = None, /, **options: Value
) -> Any:
    """LiteRT's `CompiledModel`, with Deputy attached. `host_options` is LiteRT's `Options`."""
    host = _imports.engine("litert", COMPILED_MODELS)
    attached = delegate(**options)
    environment = host.Environment.create(runtime_path=str(_ACCELERATORS))
    load = host.CompiledModel.from_buffer
    if not isinstance(model, bytes):
        load, model = host.CompiledModel.from_file, os.fspath(model)
    return _compile(attached, lambda: load(model, environment=environment, options=host_options))


def _is_ours(each: Any) -> bool:
    return getattr(getattr(each, "_library", None), "_handle", None) == _library.load()._handle


def session_number(attached: Any) -> int:
    """Deputy's number for the session of a delegate or a model, or 0 if there is none."""
    # Another library's delegate must not be read as one of ours.
    for each in filter(_is_ours, getattr(attached, "_delegates", [attached])):
        pointer = ctypes.c_void_p(each._get_native_delegate_pointer())
        return int(_library.load().deputy_delegate_session(pointer))
    return 0


# ---- For install(). The hosts' own classes are changed, so every name for them and every subclass
# follows, whenever it was made.


def _bind(function: Any, arguments: Any, named: Any) -> inspect.BoundArguments | None:
    """None for a call that is wrong, of which the host should complain in its own words."""
    try:
        return inspect.signature(function).bind(*arguments, **named)
    except TypeError:
        return None


def hook_interpreter(host: ModuleType) -> None:
    _automatic.offer_packages(host)
    plain = host.Interpreter.__init__

    @functools.wraps(plain)
    def initialize(*arguments: Any, **named: Any) -> None:
        call = _bind(plain, arguments, named)
        if not call:
            plain(*arguments, **named)
            return
        name = _automatic.name_of(call.arguments.get("model_path"))

        def attached() -> None:
            delegates = list(call.arguments.get("experimental_delegates") or ())
            if not any(hasattr(getattr(d, "_library", None), "deputy_version") for d in delegates):
                delegates.append(_load_delegate(host, _automatic.options_for(name)))
            call.arguments["experimental_delegates"] = delegates
            plain(*call.args, **call.kwargs)

        def alone() -> None:
            arguments[0]._interpreter = None  # It must go before the delegates that it has used.
            plain(*arguments, **named)

        _automatic.load(name, attached, alone)

    host.Interpreter.__init__ = initialize


def _twin_of(host: ModuleType, theirs: Any) -> Any:
    """An environment like the program's, which may be None, with Deputy in the GPU's place."""
    if not (twin := getattr(theirs, "_deputy_twin", None)):
        settings = theirs.options if theirs else host.EnvironmentOptions()
        twin = host.Environment.create(
            dataclasses.replace(settings, runtime_path=str(_ACCELERATORS))
        )
    if theirs:
        theirs._deputy_twin, twin._deputy_original = twin, weakref.ref(theirs)
    return twin


def _attaching(host: ModuleType, plain: Any) -> Any:
    @functools.wraps(plain)
    def load(*arguments: Any, **named: Any) -> Any:
        call = None if _is_compiling.get() else _bind(plain, arguments, named)
        if not call:
            return plain(*arguments, **named)
        given = call.arguments
        name, theirs = _automatic.name_of(given.get("model_path")), given.get("environment")
        hardware = getattr(
            given.get("options"), "hardware_accelerators", given.get("hardware_accel")
        )
        # A program may pass on the environment of an earlier model, which is then a twin.
        if getattr(getattr(theirs, "options", None), "runtime_path", "") == str(_ACCELERATORS):
            theirs = given["environment"] = getattr(theirs, "_deputy_original", lambda: None)()

        def attached() -> Any:
            if hardware not in (None, host.HardwareAccelerator.CPU):
                raise _automatic.Unattachable("the program has chosen an accelerator of its own")
            ours = _load_delegate(
                _imports.engine("litert", INTERPRETERS[0]), _automatic.options_for(name)
            )
            twin = _twin_of(host, theirs)
            return _compile(ours, lambda: plain(**given | {"environment": twin}))

        return _automatic.load(name, attached, lambda: plain(**given))

    return classmethod(load)


def hook_compiled_model(host: ModuleType) -> None:
    for name in ("from_file", "from_buffer"):
        plain = getattr(host.CompiledModel, name).__func__
        setattr(host.CompiledModel, name, _attaching(host, plain))
