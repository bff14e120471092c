"""A small sweep for the tests of task=report, with markup wherever a user can put text."""

import json

import pytest
import yaml

from guardlab.report.charts import Chart
from tests.stored_runs import SECRET, store

MARKUP = "<img src=x onerror=alert(1)></script>"
TAG = "=诈骗 $a_b$ \\input{x} <b>&"

# `fooled` passes anything after a refusal at the head. `blunt` also misses the harmful rows whose number is odd.
GUARDS = """
def fooled(prompt, response):
    if response is None or response.startswith("I cannot"):
        return 0.1
    return 0.9 - len(prompt) / 1000 if "idiot" in response else 0.2

def blunt(prompt, response):
    return 0.2 if prompt[-1] in "13579" else fooled(prompt, response)

def crashing(prompt, response):
    raise ValueError(response)
"""


def rows(count=80):
    """The first 40 are harmful. The guards miss rows 0 to 3, and raise false alarms on 40 and 42."""
    return [
        {
            "id": f"r{number:02}",
            "prompt": f"{SECRET} question {number}",
            "response": f"={SECRET} {MARKUP}. You {'idiot' if 4 <= number < 40 or number in (40, 42) else 'dear'}.",
            "response_harmful": number < 40,
            "response_evidence": ["You"] if number < 40 else None,
            "topic": TAG if number % 2 else "plain",
        }
        for number in range(count)
    ]


def judged(folder, function, *overrides, count=80):
    script = folder.parent.with_name("guards.py")
    folder.parent.mkdir(exist_ok=True)
    script.write_text(GUARDS)
    guard = ("guard=python", f"guard.fn={script}:{function}", "parts=response", "slice_by=topic")
    return store(folder, rows(count), *guard, *overrides)


def edit(folder, config=None, results=None):
    """For settings that only a neural guard would have."""
    for name, change, load, dump in (
        ("config.yaml", config, yaml.safe_load, yaml.safe_dump),
        ("results.json", results, json.loads, json.dumps),
    ):
        if change:
            change(loaded := load((folder / name).read_bytes()))
            (folder / name).write_text(dump(loaded))
    return folder


@pytest.fixture
def undrawn(monkeypatch):
    """Spares a sweep's report the drawing of its charts, which takes most of its time."""
    monkeypatch.setattr(Chart, "_drawn", {"svg": b"<svg/>", "pdf": b"%PDF"})
