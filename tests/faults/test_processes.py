"""Kills, Ctrl-C, a full disk and a second run. One file, so that one worker pays for the victims' imports."""

import json
import random
import signal
from itertools import pairwise

import pytest

from tests.faults import victim
from tests.faults.jobs import CLASSIFY, EVALUATE, REPAIR, STEPS, TRAIN, files_in, result, scratch_in
from tests.faults.victim import STEPS_PER_CHECKPOINT, Fault

pytestmark = pytest.mark.slow

VERSIONED = (*EVALUATE, "guard.version=1")  # only then do a function's verdicts serve another run
FITS = pytest.mark.parametrize("job", [TRAIN, REPAIR], ids=["train", "repair"])


def kills(whole, phase, clocks, share=0.9):
    """One for each clock, at a seeded moment in the first `share` of the phase."""
    chance = random.Random(phase)
    return [Fault("kill", phase, 1 + int(chance.random() * share * whole.lengths[phase, it]), it) for it in clocks]


def killed(folder, job, fault):
    attempt = victim.run(folder, job, fault)
    assert attempt.code == -signal.SIGKILL, attempt.output
    assert not (folder / "run/results.json").exists()
    assert len(scratch_in(folder)) <= 1
    return attempt


def rerun(folder, job):
    attempt = victim.run(folder, job)
    assert attempt.code == 0, attempt.output
    assert not scratch_in(folder)
    return attempt


def asked(*attempts):
    return [case for attempt in attempts for batch in attempt.batches for case in batch]


def steps_redone(before, after):
    return len(set(before.steps) & set(after.steps))


@pytest.mark.parametrize(
    ("job", "phase"),
    [(EVALUATE, "PythonGuard.judge"), ((*CLASSIFY, "backend.batch_tokens=2"), "PaddedClassifier.classify")],
)
def test_kills_in_evaluation_cost_one_batch_each(folder, undisturbed, job, phase):
    whole, expected = undisturbed(job)
    attempts = [killed(folder, job, fault) for fault in kills(whole, phase, ["lines"] * 3, share=0.25)]
    attempts.append(rerun(folder, job))
    assert 0 < len(asked(attempts[-1])) < len(asked(whole))
    assert set(asked(*attempts)) == set(asked(whole))
    for number, attempt in enumerate(attempts):
        assert set(asked(attempt)) & set(asked(*attempts[number + 1 :])) <= set(attempt.batches[-1])
    assert result(folder / "run") == result(expected)


@FITS
def test_kills_in_training_cost_one_checkpoint_interval_each(folder, undisturbed, job):
    whole, expected = undisturbed(job)
    # The last one comes after the last step, as the result is being saved.
    saving = Fault("kill", "NeuralGuard.save" if job is TRAIN else "Mask.save")
    early, later = kills(whole, "run_fit", ["lines"] * 2, 0.3)
    [checkpointing] = kills(whole, "WholeCheckpoints.save_checkpoint", ["writing"], 0.3)
    attempts = [killed(folder, job, it) for it in (early, checkpointing, later, saving)]
    assert all("run_fit" in attempt.struck_in for attempt in attempts[:-1])
    assert "WholeCheckpoints.save_checkpoint" in attempts[1].struck_in
    attempts.append(rerun(folder, job))
    assert max(steps_redone(*pair) for pair in pairwise(attempts)) <= STEPS_PER_CHECKPOINT
    assert attempts[-1].steps == list(range(STEPS - STEPS % STEPS_PER_CHECKPOINT, STEPS))
    assert result(folder / "run") == result(expected)
    assert not list(folder.rglob("fit.ckpt"))


def test_kills_in_folding_cost_no_fit_and_leave_a_whole_model_or_none(folder, undisturbed):
    whole, expected = undisturbed(REPAIR)
    assert json.loads((expected / "results.json").read_bytes())["intervention"]["facts"]["neurons removed"] > 0
    between_weights_and_tokenizer = Fault("kill", "NeuralGuard.save", 2)
    attempts = []
    for fault in [*kills(whole, "fold", ["lines", "writing", "writing"]), between_weights_and_tokenizer]:
        attempts.append(killed(folder, REPAIR, fault))
        assert "fold" in attempts[-1].struck_in
        assert files_in(folder / "run/model") in ([], files_in(expected / "model"))
    assert list(scratch_in(folder)[0].rglob("model.safetensors"))
    attempts.append(rerun(folder, REPAIR))
    assert [len(attempt.steps) for attempt in attempts] == [STEPS, 0, 0, 0, 0]
    assert result(folder / "run") == result(expected)


def test_kills_in_a_runs_report_cost_no_verdict(folder, undisturbed):
    whole, expected = undisturbed(VERSIONED)
    attempts = [rerun(folder, VERSIONED)]  # its results must not pass for those of the killed runs
    for fault in kills(whole, "write_report", ["lines", "writing", "writing"]):
        attempts.append(killed(folder, VERSIONED, fault))
        assert "write_report" in attempts[-1].struck_in
    assert asked(*attempts[1:], rerun(folder, VERSIONED)) == []
    assert result(folder / "run") == result(expected)


def test_kills_in_task_report_leave_whole_files_and_no_results(folder, undisturbed):
    def tables_and_figures():
        return {path: path.read_bytes() for path in folder.glob("run/[tf]*/[!.]*")}

    job = ("task=report", f"task.run={undisturbed(EVALUATE)[1]}")
    whole = victim.run(folder, job, measure=["write_files"])
    names, expected = files_in(folder / "run"), tables_and_figures()
    assert whole.code == 0 and expected
    for fault in kills(whole, "write_files", ["lines", "writing", "writing"]):
        assert "write_files" in killed(folder, job, fault).struck_in
        assert tables_and_figures().items() <= expected.items()
    rerun(folder, job)
    assert (files_in(folder / "run"), tables_and_figures()) == (names, expected)


def test_ctrl_c_in_evaluation_reports_what_was_judged_and_the_rerun_does_the_rest(folder, undisturbed):
    whole, expected = undisturbed(EVALUATE)
    half_way = Fault("ctrl-c", "PythonGuard.judge", whole.lengths["PythonGuard.judge", "lines"] // 2)
    stopped = victim.run(folder, EVALUATE, half_way)
    assert (stopped.code, "Interrupted" in stopped.output, "Traceback" in stopped.output) == (3, True, False)
    results = json.loads((folder / "run/results.json").read_bytes())
    assert results["status"] == "broken" and results["counts"]["verdicts"] > 0
    assert len(asked(rerun(folder, EVALUATE))) == len(asked(whole)) - results["counts"]["verdicts"]
    assert result(folder / "run") == result(expected)


@pytest.mark.parametrize(("job", "share"), [(TRAIN, 0.35), (REPAIR, 0.97)], ids=["train", "last step of a repair"])
def test_ctrl_c_in_training_saves_the_step_that_it_came_in(folder, undisturbed, job, share):
    whole, expected = undisturbed(job)
    stopped = victim.run(folder, job, Fault("ctrl-c", "run_fit", int(share * whole.lengths["run_fit", "lines"])))
    assert (stopped.code, "Interrupted" in stopped.output, "Traceback" in stopped.output) == (3, True, False)
    assert len(stopped.steps) % STEPS_PER_CHECKPOINT, "it came when a checkpoint was due anyway"
    assert not (folder / "run/results.json").exists()
    assert stopped.steps + rerun(folder, job).steps == list(range(STEPS))
    assert result(folder / "run") == result(expected)


def out_of_room(folder, job, phase, room, name):
    attempt = victim.run(folder, job, Fault("full", phase, room=room))
    assert attempt.code == 3, attempt.output
    assert f"{name}: File too large. Free some space" in attempt.output and "Traceback" not in attempt.output
    assert not (folder / "run/results.json").exists() and not scratch_in(folder)
    return attempt


def test_a_cache_that_fills_up_costs_only_a_warning(folder, undisturbed):
    whole, expected = undisturbed(VERSIONED)
    full = victim.run(folder, VERSIONED, Fault("full", "Cache.add", room=2000))
    assert (full.code, full.output.count("Set GUARDLAB_CACHE to a folder with room")) == (0, 1)
    assert result(folder / "run") == result(expected)
    [segment] = folder.glob("cache/verdicts/*/*.log")
    assert len(asked(whole)) - segment.read_bytes().count(b"\n") == len(asked(rerun(folder, VERSIONED))) > 0
    assert result(folder / "run") == result(expected)


def test_a_full_run_folder_is_named_and_costs_no_verdict(folder, undisturbed):
    at_start = victim.run(folder, EVALUATE, Fault("full", "write_config"))
    assert (at_start.code, "File too large. Use another hydra.run.dir" in at_start.output) == (2, True)
    out_of_room(folder, EVALUATE, "write_predictions", 1000, "predictions.parquet")
    assert asked(out_of_room(folder, EVALUATE, "write_results", 1000, "results.json"), rerun(folder, EVALUATE)) == []
    assert result(folder / "run") == result(undisturbed(EVALUATE)[1])


def test_a_disk_that_fills_up_in_a_fit_keeps_the_last_checkpoint(folder, undisturbed):
    whole, expected = undisturbed(TRAIN)
    first = killed(folder, TRAIN, Fault("kill", "run_fit", whole.lengths["run_fit", "lines"] // 2))
    attempts = [
        first,
        out_of_room(folder, TRAIN, "run_fit", 10_000, "fit.ckpt"),
        out_of_room(folder, TRAIN, "NeuralGuard.save", 10_000, "run/model"),
        rerun(folder, TRAIN),
    ]
    assert max(steps_redone(*pair) for pair in pairwise(attempts)) <= STEPS_PER_CHECKPOINT
    assert result(folder / "run") == result(expected)


def test_two_evaluations_share_a_cache(folder, undisturbed):
    whole, expected = undisturbed(VERSIONED)
    part_way = Fault("pause", "PythonGuard.judge", whole.lengths["PythonGuard.judge", "lines"] // 3)
    both = [
        victim.start(folder, [*VERSIONED, f"hydra.run.dir={name}"], part_way).wait_until(lambda it: it.struck_in)
        for name in "ab"
    ]
    assert [attempt.finish().code for attempt in [attempt.go_on() for attempt in both]] == [0, 0]
    assert len(asked(both[1])) < len(asked(both[0]))
    assert asked(rerun(folder, VERSIONED)) == []
    assert result(folder / "a") == result(folder / "b") == result(folder / "run") == result(expected)


def test_a_second_repair_waits_for_the_fit_of_the_first(folder, undisturbed):
    whole, expected = undisturbed(REPAIR)
    half_way = Fault("pause", "run_fit", whole.lengths["run_fit", "lines"] // 2)
    first = victim.start(folder, REPAIR, half_way).wait_until(lambda it: it.struck_in)
    second = victim.start(folder, [*REPAIR, "hydra.run.dir=b"]).wait_until(lambda it: "Waiting for" in it.output)
    assert (first.go_on().finish().code, second.finish().code) == (0, 0)
    assert (len(first.steps), second.steps) == (STEPS, [])
    assert result(folder / "run") == result(folder / "b") == result(expected)
