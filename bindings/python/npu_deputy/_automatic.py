"""What install() does in every host: it tries with Deputy, and else loads the model alone."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from . import _exit_lines, _library

Loaded = TypeVar("Loaded")

# Those of install(), or None until it is called.
options: dict[str, str] | None = None


class Unattachable(Exception):
    """The program has asked its host for something that leaves Deputy no place."""


def name_of(path: Any) -> str:
    return os.path.basename(os.fsdecode(path)) if isinstance(path, str | os.PathLike) else ""


def options_for(name: str) -> dict[str, str]:
    named = {"model_name": name.encode(errors="replace").decode()} if name else {}
    return named | (options or {})


def foreign_folder(host: ModuleType) -> Path | None:
    """The host's package, if it is in another environment than Deputy's."""
    package = host.__name__.partition(".")[0]
    folder = Path(sys.modules[package].__path__[0])
    return None if folder.resolve() == (_library.PACKAGES / package).resolve() else folder


def offer_packages(host: ModuleType) -> None:
    """Lets the library and its workers look for engines in the program's environment too."""
    if folder := foreign_folder(host):
        os.environ["DEPUTY_PACKAGES"] = str(folder.parent)


def is_strict(name: str) -> bool:
    try:
        strict = _library.resolve(options_for(name), ["strict"]).get("strict", "")
    except (ValueError, _library.Error):  # The options themselves are what failed.
        strict = os.environ.get("DEPUTY_STRICT") or options_for(name).get("strict", "")
    return strict.lower() in ("true", "1", "yes", "on")


def load(name: str, attached: Callable[[], Loaded], alone: Callable[[], Loaded]) -> Loaded:
    """If the model fails alone too, the program gets that error, with no trace of the first."""
    try:
        newest = max(_library.live_numbers(), default=0)
        loaded = attached()
    except Exception as error:
        if not isinstance(error, Unattachable | OSError) and is_strict(name):
            raise
        why = str(error) or type(error).__name__
    else:
        _exit_lines.update(newer_than=newest)
        return loaded
    loaded = alone()
    _exit_lines.leave_alone(name, why.rstrip(". \n"))
    return loaded
