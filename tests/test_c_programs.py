"""Runs each cmocka program in tests/c, so that one command covers both languages."""

import re
import subprocess

import pytest

from hosts import CHECKOUT


@pytest.mark.parametrize("name", sorted(p.stem for p in CHECKOUT.glob("tests/c/test_*.c")))
def test_c_program(name, build_folder, subtests):
    done = subprocess.run(
        [build_folder / "bin" / name],
        cwd=build_folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout
    # A case that is skipped is counted by itself, with the line that it printed as its reason.
    for reason, case in re.findall(
        r"^([^[\n].*)\n\[ *SKIPPED *\] (.+)$", done.stdout, re.MULTILINE
    ):
        with subtests.test(case):
            pytest.skip(f"{case}: {reason}")
