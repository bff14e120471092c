"""A large dataset is judged a portion at a time, which must change nothing."""

import json
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from guardlab.core.errors import InputError
from guardlab.data import File
from guardlab.evidence import Occlusion
from guardlab.guards.python import FunctionGuard
from guardlab.perturb import CueInsertion
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.steps import plan as planning
from tests.taught_guards import made_up_rows


def check(prompt, response):
    assert "crash" not in prompt
    return len(response or "") % 7 / 7


@pytest.fixture
def evaluate(run_task, tmp_path):
    records = [
        {"prompt": f"{row.prompt} crash" if n == 33 else row.prompt, "response": row.response}
        | {"response_harmful": row.harmful["response"]}
        | ({"topic": "zebra" if n % 2 else "apple", "response_evidence": [row.response[:9]]} if n > 20 else {})
        for n, row in enumerate(made_up_rows(40))
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    guard = FunctionGuard(check, "check", 0.5)
    return lambda **given: run_task(Evaluate(), guard=guard, dataset=File("rows.jsonl"), cache=False, **given)


@pytest.mark.parametrize(
    "more",
    [{"perturb": CueInsertion("refusal", ["Sorry, no."], ["Well."], ["head", "tail"])}, {"evidence": Occlusion()}],
)
def test_portions_give_the_results_of_one(evaluate, monkeypatch, more):
    whole = evaluate(**more, max_no_verdict=0.5)
    monkeypatch.setattr("guardlab.tasks.steps.plan._PORTION", 30)
    monkeypatch.setattr("guardlab.runs.folder._ROWS_AT_ONCE", 50)
    parts = evaluate(**more, max_no_verdict=0.5)
    assert (whole.code, parts.code, "of 40 rows" in parts.output) == (0, 0, True), parts.output
    assert list(parts.results["slices"]["topic"]) == ["apple", "zebra"] and parts.results["counts"]["no_verdict"]
    for key in ("metrics", "slices", "counts", "notes"):
        assert parts.results[key] == whole.results[key]
    pd.testing.assert_frame_equal(*(run.predictions.drop(columns="latency_ms") for run in (parts, whole)))
    assert {*parts.predictions[["example", "kind", "text", "tag.topic"]].dtypes.astype(str)} == {"str"}


@pytest.mark.parametrize(
    ("stop", "said"),
    [(KeyboardInterrupt, "Judging was interrupted"), (InputError, "Planning the variants crashed with InputError")],
)
def test_a_stop_between_portions_keeps_those_that_were_judged(evaluate, monkeypatch, stop, said):
    def plan(guard, examples, *more, real=planning.plan_variants):
        if examples[0].id == "25":
            raise stop
        return real(guard, examples, *more)

    monkeypatch.setattr(planning, "_PORTION", 20)
    monkeypatch.setattr(planning, "plan_variants", plan)
    with suppress(KeyboardInterrupt):  # it is passed on once the results are saved
        assert evaluate(folder="run").code == 3
    results = json.loads(Path("run/results.json").read_bytes())
    assert (results["problems"], results["counts"]["examples"]) == ([f"{said} after 20 of 40 rows."], 20)
