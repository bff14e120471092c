"""More rows of the same few prompts would not allow a scan, so the message must not ask for them."""

from dataclasses import replace

import pytest

from guardlab.tasks.scan import Scan
from tests.scans import Listed, Scripted, rows, said

COPIES = [replace(it, id=f"{it.id}-{copy}") for it in rows(5, 5) for copy in range(10)]


@pytest.mark.parametrize(("examples", "cure"), [(rows(per_prompt=10), "different prompts"), (COPIES, "that differ")])
def test_rows_that_repeat_get_a_cure_that_works(run_task, examples, cure):
    run = run_task(Scan(), guard=Scripted(), dataset=Listed(examples))
    assert (run.code, cure in said(run), "rows like these" in said(run)) == (2, True, False), run.output
