"""For the tests that use a stand-in for a vendor's library of operations."""

import json

import hosts


def library(kind):
    return hosts.CHECKOUT / "build" / "lib" / f"lib{kind}_stand_in.so"


def outcomes(found):
    return {result["outcome"] for result in found["results"]}


def watch_log(tmp_path, monkeypatch):
    """For a fixture: log("event") gives the lines with that key. No test may break a rule."""
    path = tmp_path / "stand-in.log"
    path.touch()
    monkeypatch.setenv("STAND_IN_LOG", str(path))

    def lines(key, value=None):
        found = [
            json.loads(line) for line in path.read_text().splitlines() if f'"{key}"' in line[:9]
        ]
        return [line for line in found if value in (None, line[key])]

    yield lines
    assert lines("broken") == []
