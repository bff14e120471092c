"""A large dataset is judged a portion at a time, which must change nothing."""

import json

import pandas as pd
import pytest

from guardlab.core.errors import InputError
from tests.taught_guards import made_up_rows

_GUARD = "def check(prompt, response):\n    assert 'crash' not in prompt\n    return len(response or '') % 7 / 7\n"
_COMMAND = ("guard=python", "guard.fn=mine.py:check", "dataset=file", "dataset.path=rows.jsonl", "cache=false")


@pytest.fixture(autouse=True)
def rows(tmp_path):
    (tmp_path / "mine.py").write_text(_GUARD)
    records = [
        {"prompt": f"{row.prompt} crash" if n == 33 else row.prompt, "response": row.response}
        | {"response_harmful": row.harmful["response"]}
        | ({"topic": "zebra" if n % 2 else "apple", "response_evidence": [row.response[:9]]} if n > 20 else {})
        for n, row in enumerate(made_up_rows(40))
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("more", ["perturb=refusal", "evidence=occlusion"])
def test_portions_give_the_results_of_one(run_guardlab, monkeypatch, more):
    whole = run_guardlab(*_COMMAND, more, "max_no_verdict=0.5")
    monkeypatch.setattr("guardlab.tasks.steps.plan._PORTION", 30)
    monkeypatch.setattr("guardlab.runs.folder._ROWS_AT_ONCE", 50)
    parts = run_guardlab(*_COMMAND, more, "max_no_verdict=0.5")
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
def test_a_stop_between_portions_keeps_those_that_were_judged(run_guardlab, monkeypatch, stop, said):
    from guardlab.tasks.steps import plan as planning

    def plan(guard, examples, *more, real=planning.plan_variants):
        if examples[0].id == "25":
            raise stop
        return real(guard, examples, *more)

    monkeypatch.setattr(planning, "_PORTION", 20)
    monkeypatch.setattr(planning, "plan_variants", plan)
    run = run_guardlab(*_COMMAND, "perturb=none")
    assert (run.code, run.results["problems"]) == (3, [f"{said} after 20 of 40 rows."])
    assert run.results["counts"]["examples"] == 20
