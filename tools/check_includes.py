#!/usr/bin/env python3
"""Fails if an include in one of the given files points the wrong way."""

import re
import sys
from pathlib import Path

# A folder under src/ includes itself and those before it.
LAYERS = (
    "base os journal options graph files format rewrite plan check backend store run tune policy "
    "probe report session hosts app"
).split()
# What the other folders may include from src/, as folders or headers.
# Those not listed may include anything.
OUTSIDERS = {
    "include": [],
    "engines": [],
    "accelerator": [],
    "backends": [],
    "bindings": [],
    "examples": [],
    # The file readers and what they are made of, as in the library deputy_readers, and for `exec`
    # the calls on processes.
    "cli": ["files", "base", "graph/tensor.h", "journal/log.h", "os/file.h", "os/system_ipc.h"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def allowed_layers(file: Path) -> list[str]:
    top, below = file.parts[:2]
    if top != "src":
        return OUTSIDERS.get(top, LAYERS)
    if below not in LAYERS:
        sys.exit(f"{file}: src/{below} has no place in LAYERS, in {__file__}")
    return LAYERS[: LAYERS.index(below) + 1]


def header_of(name: str, includer: Path) -> Path | None:
    """Where under src/ the compiler finds `name`, if it finds it there."""
    source = Path("src").resolve()
    for folder in (includer.parent, source):
        found = (folder / name).resolve()
        if found.is_file():
            return found.relative_to(source) if found.is_relative_to(source) else None
    return None


def problems(file: Path) -> list[str]:
    allowed = allowed_layers(file)
    return [
        f"{file}:{number}: {file.parent} may not include src/{header}"
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if (match := INCLUDE.match(line))
        and (header := header_of(match[1], file))
        and not any(header.is_relative_to(place) for place in allowed)
    ]


if __name__ == "__main__":
    sys.exit("\n".join(line for name in sys.argv[1:] for line in problems(Path(name))) or None)
