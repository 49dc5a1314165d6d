"""Looking into, and steering, a model that a host has loaded."""

import math
import time
from typing import TYPE_CHECKING, Any

from . import _hosts, _library
from ._options import Value, as_text

if TYPE_CHECKING:
    from .report import Report

# A wait is cut into pieces of this length, between which Python can act on Ctrl-C.
_WAIT_STEP_SECONDS = 0.2


class Session:
    """Deputy's side of an `Interpreter`, delegate, `CompiledModel` or `InferenceSession`."""

    def __init__(self, attached: Any) -> None:
        number = _hosts.session_number(attached)
        if not number:
            raise ValueError(
                f"Deputy is not attached to this {type(attached).__name__}: "
                "load the model with npu_deputy.delegate() or npu_deputy.add_to()"
            )
        self._native = _library.NativeSession(number)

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
