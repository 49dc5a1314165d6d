"""Runs as each Python starts under `deputy exec`, or below a program that has called install().

Most of those Pythons load no model, and some are older than Deputy supports or lack its package.
So this only waits for a host to be imported, and then takes the package from Deputy's own folder.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

HOSTS = {"ai_edge_litert", "onnxruntime", "onnxruntime_genai", "tensorflow", "tflite_runtime"}
FOLDER = os.path.dirname(os.path.abspath(__file__))


def find_package() -> ModuleSpec | None:
    """It is beside this file, or else this file is in a wheel's npu_deputy/lib/deputy/startup."""
    from importlib.machinery import PathFinder

    return PathFinder.find_spec("npu_deputy", [FOLDER, os.path.normpath(FOLDER + "/../../../..")])


class Finder:
    has_started = False

    def find_spec(self, name: str, *more: Any, **named: Any) -> ModuleSpec | None:
        if name == "npu_deputy":  # The program may have a copy too, but a process needs just one.
            return find_package()
        if name not in HOSTS or self.has_started:
            return None
        try:
            from npu_deputy import _imports, _install

            _install.follow_parent()
        except Exception as error:
            sys.stderr.write(f"deputy: warning: cannot attach in {sys.executable}: {error}\n")
            return None
        finally:
            self.has_started = True
        return _imports.FINDER.find_spec(name, *more, **named)


def hand_over() -> None:
    """Leaves the path as the program would have found it, and runs its own sitecustomize."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if os.environ.get("DEPUTY_INSTALL"):
    sys.meta_path.insert(0, Finder())
hand_over()
