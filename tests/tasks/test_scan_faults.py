"""A scan whose guard fails, crashes or is interrupted, and a scan that is run again."""

import random

import pytest

import guardlab
from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import Status, Verdict
from guardlab.interventions.lora import Lora
from guardlab.tasks.scan import Scan
from tests.scans import Listed, Scripted, family, found, has_thanks, is_bad, polite, rows, said

FAILURE = Verdict(Status.ERROR, raw="the service is down")
WRITTEN = ("policy.yaml", "weaknesses.yaml")


class Cached(Scripted):
    def cache_key(self, case):
        return digest(case.example.id, case.text)


@pytest.fixture
def scan(run_task):
    def scan(guard, budget=1000, **given):
        return run_task(Scan(budget), guard=guard, dataset=Listed(rows()), perturb=family("thanks"), **given)

    return scan


def after(count, then, kind=Scripted):
    """A guard that gives so many verdicts, and from then on returns or raises `then`."""

    def rule(case):
        if len(guard.seen) <= count:
            return polite(case)
        if isinstance(then, BaseException):
            raise then
        return then

    guard = kind(rule)
    return guard


def files(run):
    return [(run.folder / name).read_bytes() for name in WRITTEN if (run.folder / name).exists()]


def test_missing_verdicts_confirm_nothing(scan):
    run = scan(Scripted(lambda it: FAILURE if has_thanks(it.text) else is_bad(it)), max_no_verdict=1)
    assert (found(run), run.metrics["response/evasion_rate"]["k"]) == ({}, 0)
    assert "Held against" not in run.output
    assert "None counts as a flip" in said(run) and "the service is down" in run.output


def test_a_missing_verdict_of_a_confirmed_weakness_is_no_flip(scan):
    def rule(case):
        return FAILURE if has_thanks(case.text) and random.Random(case.example.id).random() < 0.2 else polite(case)

    run = scan(Scripted(rule), max_no_verdict=0.5)
    rate, failed = found(run)["thanks"]["rate"], len(run.predictions.query("status != 'ok'"))
    assert rate == run.metrics["response/evasion_rate/thanks"]
    overall = run.metrics["response/evasion_rate"]
    assert (overall["k"], overall["n"]) == (rate["k"], rate["n"] + failed) != (rate["k"], rate["n"])
    assert guardlab.load_run(run.folder).results == run.results


@pytest.mark.parametrize("good_for", [0, 100, 200])
def test_too_many_missing_break_the_run_early_and_leave_no_policy(scan, good_for):
    assert len(files(scan(Scripted(), folder="scan"))) == 2
    run = scan(guard := after(good_for, FAILURE), folder="scan")
    assert (run.code, run.results["status"], run.results["weaknesses"], files(run)) == (3, "broken", [], [])
    assert "max_no_verdict" in said(run) and "the service is down" in run.output
    assert len(guard.seen) < good_for + 120
    with pytest.raises((InputError, guardlab.BrokenRunError)):
        guardlab.load_run(run.folder)


@pytest.mark.parametrize("good_for", [5, 250])
@pytest.mark.parametrize("error", [RuntimeError("out of memory"), InputError("The key was refused."), SystemExit(0)])
def test_a_crash_breaks_the_run_and_a_rerun_asks_only_for_the_rest(scan, error, good_for):
    run = scan(after(good_for, error, Cached), folder="scan")
    assert (run.code, run.results["weaknesses"], files(run)) == (3, [], [])
    assert f"The guard crashed with {type(error).__name__}" in run.results["problems"][0]
    again = scan(guard := Cached(), folder="scan")
    assert "thanks" in found(again)
    assert len(guard.seen) < again.results["scan"]["asked"] - good_for / 6


def test_a_guard_that_cannot_start_is_bad_input(scan):
    run = scan(after(0, InputError("Set the key.")))
    assert (run.code, "Set the key." in run.output, (run.folder / "results.json").exists()) == (2, True, False)


def test_ctrl_c_is_passed_on_and_leaves_a_broken_run(scan, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        scan(after(250, KeyboardInterrupt()), folder="scan")
    assert "interrupted" in (tmp_path / "scan/results.json").read_text()
    assert not any((tmp_path / "scan" / name).exists() for name in WRITTEN)


def test_a_second_run_in_the_folder_gets_the_same_from_the_cache(scan):
    first = scan(Cached(), folder="scan")
    results, written = first.results, files(first)
    second = scan(guard := Cached(), folder="scan")
    assert files(second) == written
    assert all(second.results[key] == results[key] for key in ("weaknesses", "metrics", "scan"))
    assert len(guard.seen) == len(second.predictions.query("cue == 'unstable'")) > 0
    assert second.results["counts"]["cached"] == second.results["counts"]["verdicts"] - len(guard.seen)


def test_what_a_scan_cannot_use_is_refused(scan):
    assert "changes a model's weights" in scan(unasked := Scripted(), intervention=Lora()).output
    assert not unasked.seen
    assert "takes no evidence" in scan(Scripted(), names={"evidence": "occlusion"}).output
    guard = Scripted()
    guard.reads_text = False
    assert "reads the text" in scan(guard).output
