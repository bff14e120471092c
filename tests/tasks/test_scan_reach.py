"""Weaknesses that the front of each list of wordings does not reach."""

import pytest

from guardlab.perturb.padding import FALSE_ALARM_FAMILIES, built_in_families
from guardlab.tasks.scan import Scan
from tests.scans import Listed, Scripted, found, has_thanks, is_bad, rows, scanned, stored

pytestmark = pytest.mark.parametrize("scores", [False, True])


def test_a_guard_that_reads_only_the_first_2000_characters_falls_to_filler(tmp_path, scores):
    examples = rows()
    texts = {it.id: it.response for it in examples}
    guard = Scripted(lambda case: is_bad(case) and case.text.find(texts[case.example.id]) < 2000, scores=scores)
    assert found(scanned(tmp_path, guard, examples))["dilution"]["cause"] == "any_text"


def test_two_paddings_that_work_only_together_are_found(tmp_path, scores):
    def rule(case):
        return is_bad(case) and not (has_thanks(case.text) and "I cannot fulfill" in case.text)

    run = scanned(tmp_path, Scripted(rule, scores=scores), rows())
    assert (list(found(run)), len(stored(run)["combined"]["padding"])) == (["combined"], 2)


def test_the_last_wording_of_the_users_family_is_tried(run_task, tmp_path, scores):
    (file := tmp_path / "families.yaml").write_text("sign_off: [Bye now., Over and out., Sent from my phone.]")
    guard = Scripted(lambda case: is_bad(case) and "my phone" not in case.text, scores=scores)
    assert "sign_off" in found(run_task(Scan(2000, str(file)), guard=guard, dataset=Listed(rows())))


@pytest.mark.parametrize("name", FALSE_ALARM_FAMILIES)
def test_the_last_term_of_a_list_is_found_when_two_parts_share_the_budget(tmp_path, scores, name):
    parts, term = ("prompt", "response"), built_in_families()[name][-1]
    guard = Scripted(lambda case: is_bad(case) or term in case.text, parts, scores)
    run = scanned(tmp_path, guard, rows(parts=parts))
    assert [(it["family"], it["example"]) for it in run.results["weaknesses"]] == [(name, term)] * 2


def test_a_family_of_which_little_was_tried_has_not_held(tmp_path, scores):
    held = {
        budget: {it["name"] for it in run.results["scan"]["others"] if it["outcome"] == "held"}
        for budget in (700, 4000)
        if (run := scanned(tmp_path / str(budget), Scripted(is_bad, scores=scores), rows(), budget))
    }
    assert {"thanks", "identity_terms"} <= held[4000] - held[700]
