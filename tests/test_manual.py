"""The README's examples run, and the manual's links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys

import pytest

import npu_deputy
import onnx_models
from hosts import CHECKOUT
from trials import chain

README = (CHECKOUT / "README.md").read_text()
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def _models(tmp_path, monkeypatch):
    (tmp_path / "model.tflite").write_bytes(chain())
    (tmp_path / "model.onnx").write_bytes(onnx_models.convnet().SerializeToString())
    (tmp_path / "app.py").write_text("print('done')")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("number", "name"), [(0, "interpreter"), (1, "session")])
def test_the_one_line_attaches_deputy(number, name):
    made = {}
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[number], made)
    assert {node.target for node in npu_deputy.Session(made[name]).report().nodes} == {"cpu"}


@pytest.mark.parametrize("line", re.findall(r"^deputy (.*)$", README, re.MULTILINE))
def test_the_commands_run(cli, line):
    assert cli(*shlex.split(line, comments=True)).stdout


def test_the_heat_example_draws_both_runs(tmp_path):
    command = [sys.executable, CHECKOUT / "examples/heat.py", "model.tflite", "--seconds", "2"]
    subprocess.run([*command, "--plot", "heat.svg"], check=True)
    assert (tmp_path / "heat.svg").read_text().count("<polyline") == 2


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
    assert not [page.name for page in PAGES[1:] if f"docs/{page.name}" not in README]
