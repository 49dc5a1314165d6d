"""Every figure in a shipped device profile names its source, or is marked as assumed."""

import json
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent
PROFILES = sorted(CHECKOUT.glob("data/devices/*.json"))
NOT_FIGURES = {"schema", "base", "name", "about", "precision", "sources", "assumed"}
SECTIONS = {"modes", "rules", "cpu", "thermal"}


def check_section(section):
    sources, assumed = section.get("sources", {}), section.get("assumed", [])
    assert sorted([*sources, *assumed]) == sorted(section.keys() - NOT_FIGURES - SECTIONS)
    assert all(source.startswith("http") for source in sources.values())
    for rule in section.get("rules", []):
        assert rule["source"] == "assumed" or rule["source"].startswith("http")
    inner = [section[key] for key in ("cpu", "thermal") if key in section]
    for each in inner + section.get("modes", []):
        check_section(each)


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_each_figure_is_sourced_or_assumed(path):
    check_section(json.loads(path.read_text()))
    assert f"`{path.stem}`" in (CHECKOUT / "docs/devices.md").read_text()
