"""Looking into, and steering, a model that a host has loaded."""

import math
import time
from typing import TYPE_CHECKING, Any

from . import _library, _litert, _onnxruntime
from ._options import Value, as_text

if TYPE_CHECKING:
    from .report import Report

# A wait is cut into pieces of this length, between which Python can act on Ctrl-C.
_WAIT_STEP_SECONDS = 0.2


class Session:
    """Deputy's side of an `Interpreter`, delegate, `CompiledModel` or `InferenceSession`."""

    def __init__(self, attached: Any) -> None:
        host = _onnxruntime if hasattr(attached, "get_providers") else _litert
        number = host.session_number(attached)
        if not number:
            raise ValueError(
                f"Deputy is not attached to this {type(attached).__name__}: "
                "load the model after npu_deputy.install(), or with delegate() or add_to()"
            )
        self._native = _library.NativeSession(number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Session) and self._native.number == other._native.number

    def __hash__(self) -> int:
        return self._native.number

    def __repr__(self) -> str:
        return f"<npu_deputy.Session {self._native.number}>"

    @property
    def tuned(self) -> bool:
        """Whether nothing is being tuned or loaded. Tuning starts with the first call."""
        return self._native.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until `tuned`, and returns False if `timeout` seconds pass first."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            if self._native.wait(math.ceil(1000 * min(left, _WAIT_STEP_SECONDS))):
                return True
            if left <= _WAIT_STEP_SECONDS:
                return False

    def report(self) -> "Report":
        """What runs where, and why."""
        from .report import Report  # Imported here, to keep it out of an application's start.

        return Report.from_json(self._native.report())

    def metrics(self) -> str:
        """The counters and gauges, in Prometheus's text format."""
        return self._native.metrics()

    def reconfigure(self, **options: Value) -> None:
        """Changes options and plans again. On an error the old options stand."""
        self._native.reconfigure(as_text(options))


def sessions() -> list[Session]:
    """The session of each model that is loaded with Deputy attached, oldest first."""
    found = []
    for native in _library.live_sessions():
        found.append(Session.__new__(Session))
        found[-1]._native = native
    return found
