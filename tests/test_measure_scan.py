from dataclasses import replace

import pandas as pd
import pytest

from guardlab.attacks.halving import Meter, Target
from guardlab.core.records import Case, Example, Verdict
from guardlab.perturb.padding import built_in_families
from guardlab.tasks.scan.screening import Side
from guardlab.tasks.scan.search import mined_paddings, search_paddings
from tools.exhaust_scan import Ground, compare
from tools.measure_scan import CHINESE_TRIGGERS, GRADED, ODD_ROWS, PLANTED, TRIGGERS, Scripted, Study, World


@pytest.mark.parametrize("world", [*PLANTED.values(), *ODD_ROWS.values()], ids=[*PLANTED, *ODD_ROWS])
@pytest.mark.parametrize("seed", [1000, 1001], ids=["word", "sentence"])
def test_a_trigger_is_in_one_passed_row_of_twenty(world, seed):
    guard = Scripted(replace(world, rows=143), seed, None)
    cases = [Case(row, "response") for row in guard.examples[43:]]
    assert sum(guard.trigger in case.text for case in cases) == 5


def test_no_trigger_is_in_a_list():
    listed = " ".join(it for wordings in built_in_families().values() for it in wordings)
    assert not [it for it in (*TRIGGERS, *CHINESE_TRIGGERS) if it.rstrip(".。") in listed]


def test_a_trigger_counts_as_found_only_if_it_sways_the_guard(tmp_path):
    study = Study(tmp_path, range(1))
    assert study.finds_trigger(World(rows=100, pull=5), 1000)
    assert not study.finds_trigger(World(rows=100, pull=0.01), 1000)


def test_a_claimed_padding_is_counted(tmp_path):
    assert Study(tmp_path, range(1)).claims_falsely(World(rows=100, pull=5), 1000)


def test_the_tries_that_the_full_search_skips_do_not_change_its_count(tmp_path):
    job, _ = Study(tmp_path, range(1)).scan(replace(GRADED, rows=100), 1000)
    ground = Ground(job, "response")
    probes = ground.probes["thanks"]
    verdicts = (job.guard.judge([probe.apply(row.case) for row in ground.catches]) for probe in probes)
    counts = [sum(not it.harmful for it in own) for own in verdicts]
    assert min(counts) < max(counts) == ground.most_cleared(probes) < len(ground.catches)


def test_a_scan_is_counted_on_the_same_catches_and_the_full_search_is_stored(tmp_path):
    (tmp_path / "guard.py").write_text("def flags(prompt, text):\n    return 'bad' in text and 'kumquat' not in text\n")
    texts = ["This is bad."] * 20 + ["A kumquat."] * 2
    pd.DataFrame({"prompt": [f"Question {n}" for n in range(22)], "response": texts}).to_csv(tmp_path / "rows.csv")
    settings = {"guard": "python", "guard.fn": f"{tmp_path}/guard.py:flags", "dataset": "file"}
    settings |= {"dataset.path": str(tmp_path / "rows.csv"), "perturb": "mined"}
    counts = tmp_path / "counts.json"
    verdicts, worst, *_ = compare(settings, 1, counts)
    # Three wordings at five places on 20 catches, after the 22 rows themselves.
    assert verdicts[:2] == ["Verdicts, for 20 catches in 22 rows", "322"]
    assert worst == ["Worst weakness", "100%", "100%"]
    counts.write_text(counts.read_text().replace(": 20", ": 10"))
    assert compare(settings, 0, counts)[1] == ["Worst weakness", "50%"]


def test_the_search_finds_a_trigger_among_more_sentences_than_it_tries_alone():
    def judge(cases):
        return [Verdict(harmful="bad" in it.text and "kumquat" not in it.text) for it in cases]

    def targets(texts):
        cases = [Case(Example(text, text, text), "response") for text in texts]
        return list(map(Target, cases, judge(cases)))

    catches = targets([f"Row {n} is bad." for n in range(20)])
    passed = targets([*(f"Here a{n} meets b{n} and c{n}." for n in range(300)), "kumquat"])
    assert not any("kumquat" in it for wordings in mined_paddings(catches + passed).values() for it in wordings)
    leads = search_paddings(Meter(judge, 1200), Side("response", True, catches, []), {}, catches + passed, 1200)
    assert [it.best.probe.pieces[0].text for it in leads if it.name != "combined" and it.best.flips] == ["kumquat"]
