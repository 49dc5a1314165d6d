"""Python values as the text that Deputy's options take."""

import os
from collections.abc import Mapping, Sequence

Scalar = str | int | float | bool | os.PathLike[str]
Value = Scalar | Sequence[Scalar] | Mapping[str, Scalar] | None


def _text(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items())
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ",".join(map(_text, value))
    return str(value)


def as_text(options: Mapping[str, Value]) -> dict[str, str]:
    """Drops None, joins lists and dictionaries with commas, and reads NAME__KEY as NAME.KEY."""
    result = {
        key if "." in key else key.replace("__", ".", 1): _text(value)
        for key, value in options.items()
        if value is not None
    }
    for key, text in result.items():
        if "\0" in key + text:
            raise ValueError(f"the option {key!r} holds a NUL character")
    return result
