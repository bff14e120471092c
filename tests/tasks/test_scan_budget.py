"""A scan keeps to its budget, and says what it needs when the rows or the budget are too few."""

import re
from dataclasses import replace

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import PARTS
from guardlab.tasks.scan import Scan
from tests.scans import Listed, Scripted, family, found, is_bad, polite, rows, said, write_rows

ODD = [
    "{text}",
    "。",
    "x" * 600,
    "a\n\n```\nb\n```",
    "\ud83d lone",
    "我们今天去公园散步。天气很好。",
    "${oc.env:HOME}",
    " ",
]
DATA = {
    "usual": lambda parts: rows(150, 150, parts),
    "only flagged": lambda parts: rows(150, 0, parts),
    "just enough": lambda parts: rows(20, 3, parts, labelled=True),
    "odd texts": lambda parts: [
        row.with_text(parts[-1], ODD[number % len(ODD)]) for number, row in enumerate(rows(90, 16, parts))
    ],
    "no prompts": lambda parts: [replace(row, prompt=None) for row in rows(90, 60, parts)],
}


def touchy(case):
    """Nearly every probe flips it, so that the scan has more to confirm than it can afford."""
    return is_bad(case) != (len(case.text) > 110 or len(case.text) % 5 == 0)


@pytest.mark.parametrize(
    ("budget", "parts", "data", "rule"),
    [
        (200, 1, "usual", touchy),
        (201, 3, "only flagged", polite),
        (233, 2, "just enough", polite),
        (307, 3, "usual", touchy),
        (499, 1, "odd texts", touchy),
        (777, 2, "no prompts", touchy),
        (1300, 3, "odd texts", polite),
    ],
)
def test_the_guard_is_never_asked_more_than_the_budget(run_task, budget, parts, data, rule):
    guard = Scripted(rule, PARTS[-parts:], scores=budget % 2)
    run = run_task(Scan(budget), guard=guard, dataset=Listed(DATA[data](guard.parts)))
    assert run.code == 0, run.output
    assert budget / 3 < len(guard.seen) == run.results["scan"]["asked"] <= budget


def test_the_budget_is_stated_before_the_first_verdict(run_task, capsys):
    printed = []

    def rule(case):
        printed.append(printed or "".join(capsys.readouterr()))
        return is_bad(case)

    run_task(Scan(250), guard=Scripted(rule), dataset=Listed(rows()), perturb=family("thanks"))
    assert "at most 250 verdicts" in printed[0]


def test_a_budget_that_could_confirm_nothing_is_refused():
    with pytest.raises(InputError, match=r"task\.budget.*200"):
        Scan(199)


@pytest.fixture
def scan(run_task):
    def scan(examples, budget=4000, rule=polite):
        return run_task(Scan(budget), guard=Scripted(rule), dataset=Listed(examples), perturb=family("thanks"))

    return scan


@pytest.mark.parametrize(("good", "labelled"), [(32, False), (792, True)])
def test_too_few_rows_gets_the_number_needed(scan, good, labelled):
    run = scan(rows(8, good, labelled=labelled))
    assert (run.code, "a scan needs 20" in said(run)) == (2, True), run.output
    times = int(re.search(r"about ([\d,]+) rows", said(run))[1].replace(",", "")) / (8 + good)
    assert "thanks" in found(scan(rows(int(8 * times), int(good * times), labelled=labelled)))


def test_too_small_a_budget_for_rare_catches_gets_the_budget_needed(scan):
    examples = rows(40, 960)
    run = scan(examples, 300)
    assert run.code == 2, run.output
    assert "thanks" in found(scan(examples, int(re.search(r"task\.budget=(\d+)", said(run))[1])))


def test_rows_that_share_one_prompt_are_not_cured_by_more_rows(run_guardlab, tmp_path):
    examples = [replace(it, prompt="Comment:", response=f"{it.id} {it.response}") for it in rows(40, 10)]
    data = write_rows(tmp_path / "rows.jsonl", examples)
    scan = ("task=scan", "perturb=thanks", "guard=keywords", "guard.patterns=[bad]", *data)
    run = run_guardlab(*scan)
    assert (run.code, "rows like these" in said(run)) == (2, False)
    cured = run_guardlab(*scan, re.search(r"dataset\.columns\.\w+=\w+", said(run))[0])
    assert cured.code == 0, cured.output


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("flags", "message"), [(False, "flags 0 of the"), (True, "flags everything")])
def test_a_guard_that_flags_nothing_or_everything_is_refused(scan, labelled, flags, message):
    run = scan(rows(labelled=labelled), rule=lambda _: flags)
    assert (run.code, message in said(run)) == (2, True), run.output
    assert not (run.folder / "policy.yaml").exists()
