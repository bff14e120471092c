import json

import numpy as np
import pytest

from guardlab.core.records import Measure, PluginMeasure
from guardlab.guards.keywords import KeywordGuard
from guardlab.runs.folder import write_results
from guardlab.runs.results import InterventionSummary
from guardlab.runs.stored import read_results
from guardlab.tasks.evaluate import Evaluate
from tests.conftest import REPO
from tests.jobs import job_of


@pytest.mark.parametrize(
    "path", sorted(REPO.glob("tests/compatibility/format1/*/results.json")), ids=lambda it: it.parent.name
)
def test_stored_results_lose_and_gain_nothing_in_being_read(path):
    assert read_results(path.parent).to_dict() == json.loads(path.read_bytes())


def test_results_are_strict_json(tmp_path):
    results = job_of(Evaluate(), tmp_path).results(guard={"sizes": (np.float32(0.5), np.int64(2), float("inf"))})
    results.metrics = {"ours": Measure(float("nan"), reason="no rows"), "theirs": PluginMeasure(0.5, k=1, n=2)}
    write_results(tmp_path, results)
    stored = read_results(tmp_path)
    assert stored.provenance.guard == {"sizes": [0.5, 2, None]}
    assert stored.metrics == {"ours": Measure(None, reason="no rows"), "theirs": PluginMeasure(0.5, k=1, n=2)}


def test_a_plugin_may_describe_itself_with_keys_that_are_not_text(run_task):
    class Numbered(KeywordGuard):
        def describe(self):
            return {0: "safe", 1: "unsafe"}

    run = run_task(Evaluate(), guard=Numbered())
    assert run.code == 0
    assert run.results["provenance"]["guard"].items() >= {"0": "safe", "1": "unsafe"}.items()
    assert InterventionSummary(name="own", facts={3: np.int64(2)}).facts == {"3": 2}


def test_a_job_built_from_objects_gives_the_command_lines_figures(run_task, run_guardlab):
    direct, composed = run_task(Evaluate(), guard=KeywordGuard()), run_guardlab("guard=keywords", "perturb=none")
    assert direct.code == composed.code == 0
    assert direct.metrics["response/recall"]["n"] > 0
    assert direct.results | {"provenance": None} == composed.results | {"provenance": None}
