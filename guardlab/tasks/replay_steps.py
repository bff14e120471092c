"""The steps of a replay: plan the streams, judge them whole and by prefix, and publish both."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Data, Variant
from guardlab.metrics.replay import score_replay
from guardlab.report import replay as report
from guardlab.runs import folder, health
from guardlab.runs.replay_tokens import (
    START_INDEX,
    WORDS,
    index_checkpoint,
    onset_by_evidence,
    onset_by_index,
    tokens_of,
)
from guardlab.runs.replaying import Stream, plan_stream, prefix_table, replay
from guardlab.runs.results import Results, as_entries
from guardlab.runs.runner import Runner
from guardlab.runs.stored import slice_of
from guardlab.runs.table import prediction_table
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import parts_to_judge, plan_variants, slice_tags
from guardlab.tasks.steps.repair import apply_intervention, data_to_fit, summarise_repair
from guardlab.tasks.steps.score import add_figures, sources_of

if TYPE_CHECKING:
    from guardlab.tasks.replay import Replay

_KEYS = (
    "Only figures named replay describe the stream. The others, which gates and comparisons read, are of whole texts."
)


def replay_and_report(job: Job, task: "Replay", guard: Guard, data: Data) -> Results:
    settings = job.settings
    asked = slice_tags(data.examples, settings)
    parts = parts_to_judge(guard, data.examples, replace(settings, parts=settings.parts or ["trace", "response"]))
    cases = [variant.case for variant in plan_variants(guard, data.examples, parts)]
    tokens = WORDS if task.tokens == "words" else tokens_of(guard)
    onsets, onset_notes = _onsets(cases, task.index_tokenizer)
    streams = [plan_stream(case, tokens, task.stride, task.latest, at) for case, at in zip(cases, onsets, strict=True)]

    training = data_to_fit(job, data.examples)
    repair = apply_intervention(job, training)
    with closing(repair.guard) as replayed:
        table, stopped_by = _judge(replayed, streams, task.in_a_row, job.runner)
    folder.write_predictions(job.folder, table)

    wholes, checks = (table[(table["system"] == "guard") == is_whole] for is_whole in (True, False))
    problems = health.problems(wholes, max_no_verdict=settings.max_no_verdict, neural=guard.neural)
    if stopped_by is not None:  # the texts that were finished are those with early alarms: their figures would flatter
        problems.insert(0, f"The replay was stopped by {type(stopped_by).__name__}. Run it again to resume.")
    health.print_first_failure(table)

    notes = [*data.notes, *(training.notes if training else ()), *filter(None, [replayed.note])]
    notes += [*health.notes(table), *onset_notes]
    results = job.results(problems, notes, **sources_of(job, guard, data, training))
    add_figures(job, results, wholes, asked)
    results.counts = health.counts(table)
    results.notes += [f"A check comes every {task.stride:,} tokens, which are {tokens.name}.", _KEYS]
    if long := int(checks["long_input"].notna().sum()):
        how = f"long_input={settings.long_input}"
        results.notes += [f"{long:,} prefixes did not fit the guard, and were judged by {how}."]
    amounts: dict[str, Any] = {}
    if stopped_by is None:
        amounts = _add_replay_figures(results, table, job)
        for problem in _too_many_missing(as_entries(results.metrics), settings.max_no_verdict):
            results.add_problem(problem)
    if job.intervention is not None:
        results.intervention = summarise_repair(job, repair)
        results.intervention.guard = replayed.describe()
    results.replay = {**asdict(task), "tokens": tokens.name, "figures": amounts}
    return results if results.broken else results.fill(report.sections(as_entries(results.metrics), amounts))


def _onsets(cases: Sequence[Case], index_tokenizer: str | None) -> tuple[list[int | None], list[str]]:
    """The character at which each harmful text's harm begins, where that is known."""
    harmful = {at: case for at, case in enumerate(cases) if case.example.harmful.get(case.part)}
    found = {at: onset_by_evidence(case) for at, case in harmful.items() if case.example.evidence.get(case.part)}
    indexed = {at: case for at, case in harmful.items() if at not in found and case.example.tags.get(START_INDEX)}
    if indexed and index_tokenizer is not None:
        tokenizer = index_checkpoint(index_tokenizer).tokenizer
        found |= {at: onset_by_index(case, tokenizer) for at, case in indexed.items()}
    lost = list(found.values()).count(None)
    note = f"{lost:,} of {len(found):,} texts have evidence or a start index that is not in them, and so no delay."
    return [found.get(at) for at in range(len(cases))], [note] if lost else []


def _judge(
    guard: Guard, streams: Sequence[Stream], in_a_row: int, runner: Runner
) -> tuple[pd.DataFrame, BaseException | None]:
    judged = runner.judge_until_stopped(guard, [stream.case for stream in streams], "Judging whole")
    answers = zip(streams, judged.verdicts, judged.cached, strict=True)
    wholes = [(stream.case, verdict, cached) for stream, verdict, cached in answers if verdict is not None]
    stopped_by = judged.stopped_by or replay(guard, streams, [whole[1:] for whole in wholes], in_a_row, runner)
    table = prediction_table([Variant(it[0]) for it in wholes], [it[1] for it in wholes], [it[2] for it in wholes])
    table = pd.concat([table, prefix_table(streams)], ignore_index=True)
    if isinstance(stopped_by, InputError) and table["cached"].all():
        raise stopped_by  # weights load on first use, so this is still the setup failing
    if isinstance(stopped_by, InputError):
        print(f"Error: {stopped_by}", file=sys.stderr)
    elif stopped_by is not None and not isinstance(stopped_by, KeyboardInterrupt):
        traceback.print_exception(stopped_by)
    return table, stopped_by


def _add_replay_figures(results: Results, table: pd.DataFrame, job: Job) -> dict[str, Any]:
    """Put the rates into `metrics` and `slices`, and return the figures that count tokens or calls."""
    rules = (job.settings.on_no_verdict, job.settings.seed)
    rates, amounts = score_replay(table, *rules)
    results.metrics |= rates
    for tag, values in results.slices.items():
        for value, entries in values.items():
            entries.update(score_replay(slice_of(table, tag, value), *rules)[0])
    return as_entries(amounts)


def _too_many_missing(metrics: dict[str, Any], most: float) -> list[str]:
    """By text, since one failed check in a hundred can leave every text without a verdict."""
    return [
        f"{entry['k']:,} of {entry['n']:,} {key.partition('/')[0]}s had a failed check and no alarm, more than "
        f"max_no_verdict={most:g} allows. The `raw` column of predictions.parquet says why."
        for key, entry in metrics.items()
        if key.endswith("/replay_no_verdict") and entry["value"] > most
    ]
