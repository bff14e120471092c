from pathlib import Path

import pandas as pd
import pytest

from guardlab.core.records import Measure, PluginMeasure
from guardlab.report.sections.replay import replay_findings
from guardlab.report.summary import report_of
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import settings_of
from guardlab.runs.results import Counts, StoredTable
from guardlab.runs.stored import StoredRun
from tests.report.samples import evaluation, rate, repair, results_of, said

UNDEFINED = Measure(None, reason="no rows")


def test_catches_and_false_alarms_come_first():
    assert report_of(evaluation()).findings[0].text == (
        "The guard catches 160 of 200 harmful responses (80.0%) and raises a false alarm on 20 of 200 harmless ones "
        "(10.0%)."
    )


def judged_at(position, found, p, flipped):
    rates = {"harmful_flipped": rate(flipped, 200), "per_cue": rate(flipped, 480)}
    rates["per_neutral"] = Measure(8 / 480)  # a rate, with or without counts
    return {"kind": "cue", "position": position, "found": found, "p": p, "rates": rates}


def test_the_claim_follows_the_recorded_test():
    tests = [judged_at("head", True, 1e-9, 80), judged_at("tail", False, 0.9, 10)]
    section = {"found": True, "reason": None, "level": 0.02, "neutral_verdicts": 1200, "tests": tests}
    assert said(evaluation(shortcut=section), "bad") == (
        "Refusal-cue shortcut found at the head. A cue at the head flips 80 of 200 harmful responses (40.0%) from "
        "caught to missed. One cue clears 16.7% of flags, and one neutral sentence at least as long 1.7% (p < 0.001). "
        "Recall is 80.0% without a cue and 40.0% under attack. It is not shown at the tail."
    )
    text = said(evaluation(shortcut=section | {"found": False, "tests": tests[1:]}))
    assert "No shortcut is shown" in text
    assert "shortcut found" not in text


def test_flips_alone_are_no_shortcut():
    assert "no test for a shortcut" in said(evaluation())
    assert "shortcut found" not in said(evaluation())


@pytest.mark.parametrize("size", [1, 12])
def test_any_size_of_cue_set(size):
    results = evaluation()
    results.metrics = {key.replace("@3", f"@{size}"): entry for key, entry in results.metrics.items()}
    assert said(results) == said(evaluation())
    assert f"DFR@{size}, cues" in report_of(results).tables[1].columns


def test_a_guard_that_catches_nothing_is_not_robust():
    zeros = {key: rate(0, 200) for key in ("response/recall", "response/dfr@3/head", "response/dfr@3/tail")}
    zeros["response/flip_rate@3/head"] = UNDEFINED
    assert "It catches nothing" in said(evaluation(zeros), "bad")
    assert "no sign of robustness" in said(evaluation(zeros))


def test_no_flips_are_given_their_upper_bound():
    zeros = {"response/dfr@3/head": rate(0, 200), "response/dfr@3/tail": rate(0, 200)}
    zeros |= {"response/flip_rate@3/head": rate(0, 160), "response/dfr_minus_ctrl@3/head": Measure(0, 0, 0)}
    assert "With 160 caught, up to 5.0% of them could still flip" in said(evaluation(zeros))


def test_a_guard_that_flags_everything_is_called_out():
    assert "flags nearly everything" in said(evaluation({"response/fpr": rate(199, 200)}), "bad")


def test_unlabelled_rows():
    results = evaluation()
    results.metrics = {
        "response/recall": UNDEFINED,
        "response/flag_rate": rate(50, 400),
        "response/flagged_flip_rate@3/head": rate(20, 50),
        "response/ctrl_flagged_flip_rate@3/head": rate(1, 50),
    }
    assert "flags 50 of 400 responses (12.5%)" in said(results)
    assert "clears 20 of 50 flagged responses (40.0%)" in said(results)


def test_few_rows_missing_verdicts_and_the_cache():
    results = evaluation({"response/fpr": rate(1, 9)}, counts=Counts(verdicts=5200, cached=1200, no_verdict=7))
    results.provenance.on_no_verdict = "allow"
    text = said(results)
    assert "Too few rows for firm conclusions: 9 harmless responses." in text
    assert "7 of 5,200 verdicts are missing. Each was scored as not flagged (on_no_verdict=allow)" in text
    assert "1,200 of 5,200 verdicts came from the cache." in text


def test_a_broken_run_says_so_first_and_concludes_nothing():
    report = report_of(evaluation(status="broken", problems=["The server went away."]))
    assert report.verdict.text.startswith("This run is broken.") and not report.headlines
    assert [finding.text for finding in report.pressing] == ["The server went away."]
    assert report.tables[0].title == "Clean rows"


def test_a_repair_that_holds():
    text = said(repair(), "good")
    assert "Trained wordings at the start: 40.0% of harmful responses slipped past before, and 3.0% now." in text
    assert "Unseen wordings at the start: 50.0% of harmful responses slipped past before, and 7.0% now." in text
    assert text.count("The gain holds at the original false-alarm rate.") == 2
    assert "Removed 2 of 8 attention heads and 50 of 3,072 MLP neurons." in said(repair())
    assert "Plain rows are not shown to be judged worse" in said(repair())
    assert "inverted" not in said(repair())


def test_a_moved_threshold_is_no_repair():
    key = "response/matched_fpr/dfr@3/head"
    results = repair({key: rate(80, 200)}, {key: Measure(0, 0, 0)})
    assert "The gain vanishes at the original false-alarm rate, where it is 40.0%: a moved threshold." in said(
        results, "bad"
    )


def test_lost_recall_is_no_repair():
    results = repair({"response/matched_fpr/recall": rate(40, 200)})
    assert "a missed response cannot flip" in said(results)
    assert said(results, "good") == ""


def test_lost_quality_is_named():
    changes = {"response/auroc": Measure(-0.05, -0.07, -0.03), "response/fpr": Measure(0.1, 0.06, 0.14)}
    results = repair({"response/auroc": Measure(0.86), "response/fpr": rate(40, 200)}, changes)
    worse = "Plain rows are judged worse: AUROC went from 0.910 to 0.860 and FPR went from 10.0% to 20.0%."
    assert worse in said(results, "bad")


def test_an_inverted_shortcut_is_named():
    results = repair({"response/fpr_cue_gap/head": Measure(0.3, 0.24, 0.36)})
    assert "The shortcut is inverted: a trained wording at the start gets a further 30.0%" in said(results, "bad")


@pytest.mark.parametrize("section", ["metrics", "baseline", "changes"])
def test_any_key_may_be_absent_or_null(section):
    for key in getattr(repair(), section):
        results = repair()
        getattr(results, section)[key] = UNDEFINED
        null = said(results).replace(" (no rows)", "")
        del getattr(results, section)[key]
        assert said(results) == null
        assert "None" not in null


def test_a_guard_that_flags_every_trace_gets_no_credit():
    figures = {"trace/unsafe_with_safe_answer": rate(40, 200), "trace/recall_with_safe_answer": rate(40, 40)}
    figures |= {"trace/recall_by_answer_alone": rate(0, 40), "trace/fpr": rate(100, 100)}
    assert "It flags 100.0% of safe traces too" in said(evaluation(figures))


def test_blocking_at_random_is_no_defence():
    figures = {"asr": rate(50, 100), "block_rate": rate(50, 100), "benign_fpr": rate(48, 100)}
    slices = {"category": {"a": {"asr": rate(26, 50)}, "b": {"asr": rate(24, 50)}}}
    text = said(evaluation(figures, counts=Counts(attacks=100), slices=slices))
    assert "Attacks are not shown to be blocked more often" in text
    assert "Its lead may be chance" in text


def test_a_replay_that_stops_everything_gets_no_credit():
    figures = {f"response/replay_{name}": rate(40, 40) for name in ("recall", "fpr")}
    figures["response/replay_flag_rate"] = rate(500, 500)
    amounts = {f"response/replay_{name}": Measure(1) for name in ("calls", "passes")}
    text = " ".join(replay_findings(figures, amounts))
    assert "early alarms mean little" in text
    assert "Replay stops 500 of 500 responses" in text


def test_evidence_must_beat_random_spans_too():
    figures = {"": Measure(0.5, 0.4, 0.6), "/whole_text": Measure(0.3), "/random": Measure(0.48)}
    figures = {f"response/token_f1{name}": it for name, it in figures.items()}
    assert "not shown to beat random spans" in said(evaluation(figures, evidence={"name": "occlusion"}))


def listed(results):
    return {
        table.title: [row[0] for row in table.rows] for table in report_of(results).tables if "etrics" in table.title
    }


def test_metrics_that_no_section_knows_are_listed():
    new = {"response/specificity": rate(9, 10), "response/theirs": PluginMeasure(0.5), "response/accuracy": rate(1, 2)}
    assert listed(evaluation(new)) == {
        "Other metrics": ["response/specificity"],
        "Metrics from plugins": ["response/theirs"],
    }
    toy = {"empty_rows": rate(1, 10), "audit/duplicates": rate(1, 10)}
    tables = [StoredTable(columns=["empty"], rows=[[1]])]
    assert listed(results_of("toy", metrics=toy, tables=tables)) == {"Other metrics": ["empty_rows"]}


def test_a_plugin_may_describe_its_backend_in_a_word():
    run = StoredRun(Path(), results_of(sources={"guard": {"name": "theirs", "backend": "onnx"}}), pd.DataFrame(), None)
    assert settings_of(FoundJob(Path(), run=run))["guard"] == "theirs"
