"""Attaching Deputy to models that other people's code loads."""

import atexit
import json
import os
import threading
from types import ModuleType

from . import _automatic, _exit_lines, _genai, _imports, _library, _litert, _onnxruntime
from ._options import Value, as_text

_VARIABLE = "DEPUTY_INSTALL"  # See include/private/exec.h.
_STARTUP = _library.PREFIX / "lib" / "deputy" / "startup"
_installing = threading.Lock()


def _write_files() -> None:
    """Python may end without freeing a model, which is when its report is last written."""
    for session in _library.live_sessions():
        session.flush()


def _update_lines_at_exit(util: ModuleType) -> None:
    """A forked child of multiprocessing skips atexit, and runs only the finalizers of its own."""
    util.Finalize(None, _exit_lines.update, exitpriority=0)


def _hook_multiprocessing(util: ModuleType) -> None:
    _update_lines_at_exit(util)
    util.register_after_fork(util, _update_lines_at_exit)


def _start(options: dict[str, str]) -> None:
    _library.load()
    is_first, _automatic.options = _automatic.options is None, options
    if not is_first:
        return
    atexit.register(_write_files)
    for name in _litert.INTERPRETERS:
        _imports.when_imported(name, _litert.hook_interpreter)
    _imports.when_imported(_litert.COMPILED_MODELS, _litert.hook_compiled_model)
    _imports.when_imported(_onnxruntime.MODULE, _onnxruntime.hook)
    _imports.when_imported(_onnxruntime.MODULE, _automatic.offer_packages)
    _imports.when_imported(_genai.MODULE, _genai.hook)
    _imports.when_imported("multiprocessing.util", _hook_multiprocessing)


def follow_parent() -> None:
    """Does as the parent process has asked, unless install() has been called here."""
    with _installing:
        if _automatic.options is None:
            _start(as_text(json.loads(os.environ.get(_VARIABLE) or "{}")))


def install(**options: Value) -> None:
    """Attaches Deputy to every later `Interpreter`, `CompiledModel` and `InferenceSession`.

    That holds here and in the Pythons that it starts. A second call replaces the options.
    """
    texts = as_text(options)
    # Paths become absolute, since the program or its children may change their folder.
    texts |= _library.resolve(texts, [key for key, text in texts.items() if text])
    with _installing:
        _start(texts)
        os.environ[_VARIABLE] = json.dumps(texts)
        before = os.environ.get("PYTHONPATH")
        rest = before.split(os.pathsep) if before else []
        startup = os.path.realpath(_STARTUP)
        os.environ["PYTHONPATH"] = os.pathsep.join([startup, *(p for p in rest if p != startup)])


def register() -> None:
    """Lets ONNX Runtime and onnxruntime-genai take "Deputy" as the name of a provider."""
    _onnxruntime.find_device(_onnxruntime.import_host())
    _imports.when_imported(_genai.MODULE, _genai.register)
