"""The lines that `deputy exec` prints at the end. include/private/exec.h says how they reach it."""

import contextlib
import json
import os

from . import _library


def _folder() -> str | None:
    return os.environ.get("DEPUTY_EXEC_FOLDER")


def update(newer_than: int = 0) -> None:
    """The library does this when a model is tuned or freed, but a process may end before either."""
    if _folder():
        for session in _library.live_sessions(newer_than):
            session.flush(only_exit_line=True)


def leave_alone(name: str, why: str) -> None:
    """Says that Deputy is not attached to a model: in its line, or else in a warning."""
    why = " ".join(why.split())
    if folder := _folder():
        path = os.path.join(folder, f"{os.getpid():010}-alone-{hash(name):x}.json")
        name = name.encode(errors="replace").decode()
        with contextlib.suppress(OSError), open(path, "w") as file:
            json.dump({"name": name, "calls": 0, "text": f"Deputy is not attached: {why}."}, file)
    else:
        import logging  # Imported here, to keep it out of an application's start.

        logging.getLogger(__package__).warning(
            "deputy: warning: not attached to %s: %s", name or "a model from memory", why
        )
