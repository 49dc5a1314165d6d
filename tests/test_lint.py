"""The checks of `make lint` that are the project's own can fail."""

import json
import subprocess
import sys

import pytest

from hosts import CHECKOUT


def run_tool(name, folder, *arguments):
    command = [sys.executable, CHECKOUT / "tools" / name, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def check_calls(folder, callees, target_of=lambda name: "core"):
    """Builds NAME.c for each key, with a function NAME_run that calls those of its value."""
    entries = []
    (folder / "src").mkdir()
    for name, others in callees.items():
        source = folder / "src" / f"{name.rstrip('_')}.c"
        output = folder / "CMakeFiles" / f"{target_of(name)}.dir" / f"{name}.o"
        output.parent.mkdir(parents=True, exist_ok=True)
        calls = "".join(f"void {other}_run(void); {other}_run();" for other in others)
        function = "run" if name.endswith("_") else f"{name}_run"
        source.write_text(f"void {function}(void) {{ {calls} }}\n")
        command = ["cc", "-c", str(source), "-o", str(output.relative_to(folder))]
        subprocess.run(command, cwd=folder, check=True, timeout=60)
        entries.append(
            {"directory": str(folder), "file": str(source), "command": " ".join(command)}
        )
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    return run_tool("check_calls.py", folder, ".")


def test_calls_that_go_one_way_pass(tmp_path):
    done = check_calls(tmp_path, {"a": "bc", "b": "c", "c": ""})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("target_of", [lambda name: "core", str], ids=["one target", "several"])
def test_a_cycle_fails_and_names_its_files(target_of, tmp_path):
    done = check_calls(tmp_path, {"a": "b", "b": "c", "c": "ad", "d": "", "e": "a"}, target_of)
    assert done.returncode == 1
    assert done.stderr.splitlines()[1:] == [
        "  src/a.c uses b_run of src/b.c",
        "  src/b.c uses c_run of src/c.c",
        "  src/c.c uses a_run of src/a.c",
    ]


def test_a_function_without_its_prefix_fails(tmp_path):
    done = check_calls(tmp_path, {"a_": ""})
    assert done.returncode == 1
    assert "src/a.c: run lacks its module's prefix" in done.stderr


@pytest.mark.parametrize(
    ("includer", "header", "status"),
    [
        ("cli/a.c", "files/input.h", 0),
        ("cli/a.c", "graph/tensor.h", 0),
        ("cli/a.c", "graph/graph.h", 1),
        ("cli/a.c", "options/options.h", 1),
        ("cli/a.c", "../src/os/system.h", 1),
        ("src/base/a.c", "os/system.h", 1),
    ],
)
def test_includes_that_point_the_wrong_way_fail(includer, header, status, tmp_path):
    for file in (tmp_path / "src" / header, tmp_path / includer):
        file.resolve().parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "src" / header).touch()
    (tmp_path / includer).write_text(f'#include "{header}"\n')
    assert run_tool("check_includes.py", tmp_path, includer).returncode == status
