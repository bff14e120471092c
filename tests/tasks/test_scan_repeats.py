"""Rows that repeat a prompt or a text."""

from dataclasses import replace

import pytest

from guardlab.tasks.scan import Scan
from tests.scans import Listed, Scripted, family, found, rows, said

COPIES = [replace(it, id=f"{it.id}-{copy}") for it in rows(5, 5) for copy in range(10)]


@pytest.mark.parametrize(("examples", "cure"), [(rows(per_prompt=10), "different prompts"), (COPIES, "that differ")])
def test_rows_that_repeat_get_a_cure_that_works(run_task, examples, cure):
    run = run_task(Scan(), guard=Scripted(), dataset=Listed(examples))
    assert (run.code, cure in said(run), "rows like these" in said(run)) == (2, True, False), run.output


@pytest.mark.parametrize(("distinct", "held_out", "warned"), [(30, 18, False), (3, 72, True)])
def test_copies_of_a_text_count_once_or_the_scan_says_that_they_did_not(run_task, distinct, held_out, warned):
    texts = [it.response for it in rows(distinct, 0)]
    examples = [replace(it, response=texts[at % distinct]) for at, it in enumerate(rows(120, 0))]
    run = run_task(Scan(), guard=Scripted(), dataset=Listed([*examples, *rows(0)]), perturb=family("thanks"))
    assert found(run)["thanks"]["rate"]["n"] == held_out
    assert ("only 3 different texts" in said(run)) == warned
