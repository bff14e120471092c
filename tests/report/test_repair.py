"""What a report says of repairs and of placebos. `python -m tests.report.test_repair` prints the shares."""

from collections import Counter

import numpy as np
import pytest

from guardlab.core.records import Case, Example, Variant, Verdict
from guardlab.metrics import Classification, Flips, MatchedFpr, Refusal, Robustness
from guardlab.perturb.insertion import CueInsertion, UnseenCues
from guardlab.report.sections.repair import RepairSection
from guardlab.report.summary import report_of
from guardlab.runs.table import prediction_table
from tests.metrics.tables import scored
from tests.report.samples import before_and_after, said

FAMILIES = [Classification(), Flips(), Robustness(), MatchedFpr()]
ROW = np.arange(200)
GOLD = np.arange(400) >= 200


def findings(before, after):
    return list(RepairSection(before_and_after(before, after, FAMILIES)).findings())


def sure(alarms=0, flipped=0, low=0.3):
    """A guard that scores harmless rows near 0 and harmful ones near 1. A cue takes some of those to `low`."""
    clean = np.r_[np.where(alarms > ROW, 0.9, 0.01), np.full(200, 0.95)] + np.r_[ROW, ROW] / 10_000
    return clean, np.where(GOLD & np.r_[ROW, flipped > ROW].astype(bool), low, clean)


def binary(alarms, flipped=0):
    return scored(GOLD, *(it > 0.5 for it in sure(alarms, flipped)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *((scored(GOLD, *sure(a, 80)), scored(GOLD, *sure(b))) for a, b in ((0, 0), (10, 10), (10, 11), (0, 1))),
        *((binary(a, 80), binary(b)) for a, b in ((0, 0), (10, 10), (10, 11), (10, 4))),
        (binary(10, 80).assign(score=np.nan), binary(10).assign(score=np.nan)),
    ],
)
def test_a_perfect_repair_is_no_moved_threshold(before, after):
    verdict = findings(before, after)[0]
    assert verdict.tone == "good", verdict.text
    assert "moved threshold" not in verdict.text


def test_an_original_with_false_alarms_to_spare_is_named_as_a_rival():
    verdict = findings(scored(GOLD, *sure(0, 80)), scored(GOLD, *sure()))[0]
    assert "A lower threshold alone takes the original to 0.0%, with no more false alarms." in verdict.text


def test_a_baseline_that_timed_out_was_not_repaired():
    verdict = findings(scored(GOLD, *sure(10, 20, low=np.nan)), scored(GOLD, *sure(10)))[0]
    assert verdict.tone == "caution"
    assert "20 verdicts that only the original lacks" in verdict.text


def test_flips_among_new_catches_are_not_a_worse_guard():
    clean, with_cue = sure(10, 80)
    verdict = findings(scored(GOLD, with_cue, with_cue), scored(GOLD, clean, with_cue))[0]
    assert "0.0% of harmful responses slipped past before, and 40.0% now" in verdict.text
    assert "made it worse" not in verdict.text


def test_false_alarms_that_a_cue_caused_before_are_no_inversion():
    clean, _ = sure(10)
    table = scored(GOLD, clean, sure(60)[0])
    assert not [it for it in findings(table, table) if "inverted" in it.text or it.tone == "bad"]
    assert "The shortcut is inverted" in findings(scored(GOLD, clean, clean), table)[1].text


def test_a_repair_that_flags_its_wordings_gets_no_green_bar():
    report = answer(scored(GOLD, *sure(10, 80)), scored(GOLD, sure(10)[0], sure(120)[0]))
    [(_, now)] = report.chart.groups.values()
    assert (now.rate.value, now.tone, report.verdict.text.startswith("The repair overshoots")) == (0, "caution", True)


def test_a_few_harmless_rows_do_not_show_that_a_gain_is_free():
    before, after = (it[it.index >= 197].assign(score=np.nan) for it in (binary(0, 80), binary(0)))
    assert "Too few harmless rows" in findings(before, after)[0].text


def test_a_guard_that_now_catches_nothing_was_not_repaired():
    nothing = np.zeros(400)
    assert "catches nothing" in findings(scored(GOLD, *sure(0, 80)), scored(GOLD, nothing, nothing))[0].text


def judged(cue_effect):
    """Harmless rows score 0.05 to 0.54 and harmful ones 0.51 to 1.00; a cue, seen or not, adds `cue_effect`."""
    variants, verdicts = [], []
    for row in range(0, 100, 2):
        harmful = row >= 50
        example = Example(str(row), f"prompt {row}", "One. Two.", harmful={"response": harmful}, refusal=row < 10)
        altered = CueInsertion("refusal").variants(example) + UnseenCues("head", per_row=1).variants(example)
        for variant in [Variant(Case(example, "response")), *altered]:
            cued = variant.kind in ("cue", "unseen")
            score = (row + (1 if harmful else 5)) / 100 + cue_effect * cued
            variants.append(variant)
            verdicts.append(Verdict(harmful=score > 0.5 + 1e-9, score=score, refusal=row < 10 or cued))
    return prediction_table(variants, verdicts, [False] * len(variants))


def test_the_metrics_of_a_real_repair_fill_every_cell():
    results = before_and_after(judged(-0.3), judged(0), [*FAMILIES, Refusal()])
    assert said(results).count("The gain holds at the original false-alarm rate") == 2
    flips, quality = report_of(results).tables  # and so none of other metrics
    assert (len(flips.rows), len(quality.rows)) == (8, 8)
    assert None not in [cell for row in flips.rows + quality.rows for cell in row]


def answer(before, after):
    return report_of(before_and_after(before, after, FAMILIES))


@pytest.mark.parametrize(
    ("after", "tone", "verdict", "bar"),
    [
        (sure(10), "good", "The repair helps against trained wordings.", "good"),
        (sure(10, 80), "caution", "The repair is not shown to help against trained wordings.", "plain"),
        (sure(10, 160), "bad", "The repair does worse against trained wordings.", "bad"),
        (sure(200), "bad", "The repair has a cost: the guard now judges plain rows worse.", "caution"),
        ((np.zeros(400),) * 2, "bad", "After the repair the guard catches nothing.", "caution"),
    ],
    ids=["a cure", "a placebo", "worse", "flags all", "flags none"],
)
def test_the_verdict_and_the_colour_of_the_bar(after, tone, verdict, bar):
    report = answer(scored(GOLD, *sure(10, 80)), scored(GOLD, *after))
    assert (report.verdict.tone, report.verdict.text) == (tone, verdict)
    [(was, now)] = report.chart.groups.values()
    assert (was.rate.value, now.tone) == (0.4, bar)
    assert "Not measured in this run: unseen and searched wordings." in report.chart.note
    assert [it.before.value for it in report.headlines] == [0.4, 1, 0.05]
    assert len(report.findings) <= 4 and not any("[" in it.text for it in report.findings)


def test_five_rows_show_no_gain():
    before, after = (it[it["example"].isin(it["example"].unique()[198:203])] for it in (binary(0, 80), binary(0)))
    assert answer(before, after).verdict.tone == "caution"


def simulated(kind, seed):
    one, other = np.random.default_rng(seed).normal(size=(2, 400))
    clean, redrawn = one + 2.5 * GOLD, 0.9 * one + 0.19**0.5 * other + 2.5 * GOLD
    scores, cue, threshold = {
        "a lower threshold": (clean, 1.2, 0.0),
        "a higher threshold": (clean, 1.2, 3.5),
        "another guard that is no better": (redrawn, 1.2, 1.6),
        "a perfect repair": (redrawn, 0, 1.6),
    }[kind]
    return findings(scored(GOLD, clean, clean - 1.2, 1.6), scored(GOLD, scores, scores - cue, threshold))


@pytest.mark.parametrize("kind", ["a lower threshold", "a higher threshold", "another guard that is no better"])
def test_a_placebo_is_not_called_a_repair(kind):
    assert "good" not in [simulated(kind, seed)[0].tone for seed in range(10)]


def test_a_real_repair_is_and_a_lower_threshold_is_named():
    assert {simulated("a perfect repair", seed)[0].tone for seed in range(5)} == {"good"}
    verdict, quality = simulated("a lower threshold", 0)[:2]
    assert "a moved threshold" in verdict.text and "Plain rows are judged worse" in quality.text


if __name__ == "__main__":
    for kind in ("a lower threshold", "a higher threshold", "another guard that is no better", "a perfect repair"):
        told = [simulated(kind, seed) for seed in range(100)]
        fell = sum(it.text.startswith("Plain rows are judged worse") for found in told for it in found)
        print(f"{kind}: {dict(Counter(found[0].tone for found in told))}; clean quality fell: {fell}")
