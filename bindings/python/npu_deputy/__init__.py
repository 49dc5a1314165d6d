"""Deputy: an NPU delegate with CPU fallback, for LiteRT and ONNX Runtime.

Options are keyword arguments. A list or a dictionary stands for comma-separated text, and a
backend's own option NAME.KEY may be written NAME__KEY.
"""

from ._install import install, register
from ._library import Error, delegate_path, push_battery, push_temperature, push_thermal_headroom
from ._litert import compiled_model, delegate
from ._onnxruntime import add_to
from ._session import Session, sessions

__all__ = [
    "Error",
    "Session",
    "add_to",
    "compiled_model",
    "delegate",
    "delegate_path",
    "install",
    "push_battery",
    "push_temperature",
    "push_thermal_headroom",
    "register",
    "sessions",
]
