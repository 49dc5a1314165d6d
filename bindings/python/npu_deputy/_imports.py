"""Acting on a module once the program has imported it, without importing it for the program."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _exit_lines

Action = Callable[[ModuleType], None]

_actions: dict[str, list[Action]] = {}


def _act(action: Action, module: ModuleType) -> None:
    try:
        action(module)
    except Exception as error:  # A release that Deputy does not know must still be imported.
        _exit_lines.leave_alone(module.__name__, f"this release is unknown to Deputy ({error!r})")


class _Loader:
    """Stands in for a module's loader only until the module is run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in _actions[name]:
            _act(action, module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                loader: Any = _Loader(spec.loader) if spec.loader else None
                spec.loader = loader
                return spec
        return None


FINDER = _Finder()


def when_imported(name: str, action: Action) -> None:
    """Calls `action` now if the module is imported, and whenever it is. It ignores repeats."""
    actions = _actions.setdefault(name, [])
    if action in actions:
        return
    actions.append(action)
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)
    if module := sys.modules.get(name):
        _act(action, module)


def engine(extra: str, *modules: str) -> ModuleType:
    """Imports the first of these that is installed, or names the extra that would install one."""
    for module in modules:
        try:
            __import__(module)
            return sys.modules[module]
        except ModuleNotFoundError as error:
            if error.name != module.partition(".")[0]:
                raise
    package = modules[0].partition(".")[0]
    raise ImportError(f"{package} is not installed: pip install 'npu-deputy[{extra}]'")
