#!/usr/bin/env python3
"""usage: tools/check_calls.py BUILD_FOLDER

Fails if the product's source files call each other in a cycle, or if an external function lacks its
module's prefix. Both are read from the built objects, so no macro or header can hide them.
"""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

PRODUCT = {"accelerator", "backends", "bindings", "cli", "engines", "src", "worker"}
# Entry points whose names C or a host sets.
NAMED_BY_OTHERS = re.compile(r"main$|tflite_plugin_|[A-Z]")
TYPE = re.compile(r"^typedef (?:struct|enum) (?:deputy_)?([a-z0-9]+)", re.MULTILINE)


@dataclass
class Unit:
    source: Path  # From the root of the checkout.
    target: str  # The CMake target that compiles it.
    functions: set[str]
    defined: set[str]  # Its functions and its data.
    needed: set[str]


def read_units(build: Path, root: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(root) or source.relative_to(root).parts[0] not in PRODUCT:
            continue
        words = entry["command"].split()
        output = words[words.index("-o") + 1]
        if not Path(entry["directory"], output).exists():  # Such as the fuzzer's copy of a file.
            continue
        command = ["nm", "--extern-only", "--portability", output]
        listed = subprocess.check_output(command, cwd=entry["directory"], text=True)
        kinds = {line.split()[0]: line.split()[1] for line in listed.splitlines()}
        units.append(
            Unit(
                source.relative_to(root),
                target=Path(output).parts[1],
                functions={name for name, kind in kinds.items() if kind == "T"},
                defined={name for name, kind in kinds.items() if kind != "U"},
                needed={name for name, kind in kinds.items() if kind == "U"},
            )
        )
    return units


def uses_among(units: list[Unit]) -> dict[Path, dict[Path, str]]:
    """For each file, the files that it uses, with one symbol as an example."""
    definers = defaultdict(list)
    for unit in units:
        for name in unit.defined:
            definers[name].append(unit)
    uses: dict[Path, dict[Path, str]] = {unit.source: {} for unit in units}
    for unit in units:
        for name in sorted(unit.needed):
            # Plug-ins may use the same name. The linker takes the target's own definition first.
            own = [other for other in definers[name] if other.target == unit.target]
            for other in own or definers[name]:
                uses[unit.source].setdefault(other.source, name)
    return uses


def reach(start: Path, uses: dict[Path, dict[Path, str]]) -> set[Path]:
    found: set[Path] = set()
    waiting = [start]
    while waiting:
        fresh = uses[waiting.pop()].keys() - found
        found |= fresh
        waiting += fresh
    return found


def cycles(units: list[Unit]) -> list[str]:
    uses = uses_among(units)
    reached = {file: reach(file, uses) for file in uses}
    groups = {frozenset(o for o in reached[file] if file in reached[o]) for file in uses}
    return [
        f"These {len(group)} files call each other in a cycle:"
        + "".join(
            f"\n  {file} uses {name} of {other}"
            for file in sorted(group)
            for other, name in sorted(uses[file].items())
            if other in group
        )
        for group in sorted(filter(None, groups), key=sorted)
    ]


def prefixes_in(folder: Path, units: list[Unit]) -> set[str]:
    """The types that a folder's headers or the public ones declare, and the first word of any three
    functions that one of its files defines."""
    words = set()
    for header in [*folder.glob("*.h"), *Path("include/deputy").glob("*.h")]:
        words |= set(TYPE.findall(header.read_text()))
    for unit in units:
        if unit.source.parent == folder:
            counts = Counter(name.partition("_")[0] for name in unit.functions)
            words |= {word for word, count in counts.items() if count >= 3}
    return words


def unprefixed(units: list[Unit]) -> list[str]:
    """A module goes by a word of its path, one of its folder's prefixes, or the whole name of a
    type of several words, such as plan_summary."""
    headers = "".join(header.read_text() for header in Path("src").rglob("*.h"))
    long_types = re.findall(r"^typedef struct (\w+_\w+)", headers, re.MULTILINE)
    by_folder = {folder: prefixes_in(folder, units) for folder in {u.source.parent for u in units}}
    lines = set()
    for unit in units:
        words = {"deputy", *re.split("[/_.-]", str(unit.source)), *by_folder[unit.source.parent]}
        words.update(long_types)
        prefixes = tuple(f"{form}_" for word in words for form in (word, word.removesuffix("s")))
        lines |= {
            f"{unit.source}: {name} lacks its module's prefix, such as {unit.source.stem}_"
            for name in unit.functions
            if not name.startswith(prefixes) and not NAMED_BY_OTHERS.match(name)
        }
    return sorted(lines)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    found = read_units(Path(sys.argv[1]), Path.cwd().resolve())
    if not found:
        sys.exit(f"{sys.argv[1]} was not built from the working directory")
    sys.exit("\n".join(cycles(found) + unprefixed(found)) or None)
