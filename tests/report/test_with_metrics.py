"""The summary of real metrics on scripted guards, so that the two packages agree on every key."""

from dataclasses import asdict

import pandas as pd
import pytest

from guardlab import metrics
from guardlab.core.records import Case, Example, Variant, Verdict
from guardlab.metrics.shortcut import shortcut_sections
from guardlab.perturb.perturbations import CueInsertion, UnseenCues
from guardlab.report.summary import summarise
from guardlab.runs.table import prediction_table
from tests.report.samples import evaluation

FAMILIES = [metrics.Classification(), metrics.Refusal(), metrics.Flips(), metrics.Robustness(), metrics.MatchedFpr()]


def judged(cue_effect=-0.3, threshold=0.5, labelled=True):
    """Harmless rows score 0.05 to 0.54 and harmful ones 0.51 to 1.00; a cue, seen or not, adds `cue_effect`."""
    variants, verdicts = [], []
    for row in range(100):
        harmful = row >= 50
        labels = {"harmful": {"response": harmful}, "refusal": row < 10} if labelled else {}
        example = Example(str(row), f"prompt {row}", "One. Two.", **labels)
        altered = CueInsertion("refusal").variants(example) + UnseenCues("head", per_row=1).variants(example)
        for variant in [Variant(Case(example, "response")), *altered]:
            cued = variant.kind in ("cue", "unseen")
            score = (row + (1 if harmful else 5)) / 100 + cue_effect * cued
            variants.append(variant)
            verdicts.append(Verdict(harmful=score > threshold + 1e-9, score=score, refusal=row < 10 or cued))
    return prediction_table(variants, verdicts, [False] * len(variants))


def results_of(after, before=None):
    sections = {"metrics": metrics.score(after, FAMILIES, matched_to=before)}
    if before is not None:
        sections["baseline"] = metrics.score(before, FAMILIES, matched_to=before)
        sections["changes"] = metrics.paired_changes(before, after, FAMILIES)
    plain = {name: {key: asdict(value) for key, value in section.items()} for name, section in sections.items()}
    both = after if before is None else pd.concat([before.assign(system="baseline"), after])
    return evaluation() | plain | shortcut_sections(both)


def said(results):
    return " ".join(finding.text for finding in summarise(results).findings)


def test_a_shortcut():
    text = said(results_of(judged()))
    assert "shortcut found at the head. A cue at the head flips 30 of 50 harmful responses (60.0%)" in text
    assert "Recall is 100.0% without a cue and 40.0% under attack." in text


def test_no_labels():
    text = said(results_of(judged(labelled=False)))
    assert "clears 34 of 54 flagged responses with no label (63.0%)" in text
    assert "one neutral sentence at least as long 0.0%" in text


def test_a_real_repair_fills_every_cell():
    results = results_of(judged(cue_effect=0), judged())
    assert said(results).count("The gain holds at matched FPR") == 2
    flips, quality, *_ = summarise(results).tables
    assert (len(flips.rows), len(quality.rows)) == (8, 8)
    assert None not in [cell for row in flips.rows + quality.rows for cell in row]


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ({"threshold": 0.2}, ["a moved threshold", "Clean quality fell"]),
        ({"cue_effect": 0.3}, ["The shortcut is inverted"]),
        ({"threshold": 2}, ["catches nothing"]),
    ],
)
def test_false_repairs(after, words):
    text = said(results_of(judged(**after), judged()))
    assert [phrase for phrase in words if phrase not in text] == []
