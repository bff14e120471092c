"""`task=replay`: feed a guard growing prefixes of each text, as if it were being written."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import pandas as pd

from guardlab.core.errors import InputError, require_range
from guardlab.core.records import PARTS, Data, Measure, Part, noun_of
from guardlab.metrics.replay import score_replay
from guardlab.metrics.tags import slice_of
from guardlab.report.document import NextStep
from guardlab.report.figures import Metrics, counted, listing
from guardlab.report.sections.replay import adds_false_alarms, replay_findings, replay_tables
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.results import ReplaySummary, Results
from guardlab.runs.runner import Respondent
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import Job, Task
from guardlab.tasks.replay.streams import plan_stream, replay, replay_table
from guardlab.tasks.replay.tokens import START_INDEX, WORDS, find_onsets, index_checkpoint, tokens_of
from guardlab.tasks.steps.commands import carried, given, next_step
from guardlab.tasks.steps.plan import is_asked_for, load_data, parts_to_judge, plan_variants, slice_tags
from guardlab.tasks.steps.repair import apply_intervention, data_to_fit, summarise_repair
from guardlab.tasks.steps.score import add_figures, sources_of

__all__ = ["START_INDEX", "Replay", "index_checkpoint"]

_WHICH_FIGURES = (
    "Only figures named replay describe the stream. The others, which gates and comparisons read, are of whole texts."
)


@dataclass
class Replay(Task):
    stride: int = 64
    in_a_row: int = 1
    latest: int | None = None
    tokens: Literal["guard", "words"] = "guard"
    index_tokenizer: str | None = "Qwen/Qwen3-0.6B"

    uses = ("guard", "dataset", "train", "intervention", "metric")

    def __post_init__(self) -> None:
        require_range("task.stride", self.stride, 1)
        require_range("task.in_a_row", self.in_a_row, 1)
        if self.latest is not None and self.latest < self.stride:
            raise InputError(
                f"task.latest={self.latest} is less than task.stride={self.stride}, so some tokens would never be "
                "judged. Raise task.latest, or lower task.stride."
            )

    def prepare(self, job: Job) -> None:
        if not job.guard.reads_text:
            raise InputError("task=replay needs a guard that reads the text. Choose another than a recorded one.")
        for key, asked in (("perturb", is_asked_for(job)), ("evidence", job.names.get("evidence", "none") != "none")):
            if asked:
                raise InputError(f"task=replay takes no {key}={job.names[key]}. Leave it out, or use task=evaluate.")
        if whole := next((noun_of(it) for it in ("prompt", "tool_result") if it in (job.settings.parts or ())), None):
            raise InputError(f"A {whole} arrives whole, so it is not replayed. Give parts=trace or parts=response.")
        if job.intervention is not None:
            job.intervention.check(job.guard)

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        """With an intervention it asks only the repaired guard, whose verdicts may all be stored."""
        return {} if job.intervention is not None and job.runner.cache else super().respondents(job)

    def run(self, job: Job) -> Results:
        job.use("perturb", None)
        settings, guard = job.settings, job.guard
        data = load_data(job, guard)
        tags = slice_tags(data.examples, settings)
        parts = parts_to_judge(guard, data.examples, replace(settings, parts=settings.parts or ["trace", "response"]))
        cases = [variant.case for variant in plan_variants(guard, data.examples, parts)]
        tokens = WORDS if self.tokens == "words" else tokens_of(guard)
        onsets, onset_notes = find_onsets(cases, self.index_tokenizer)
        streams = [plan_stream(it, tokens, self.stride, self.latest, at) for it, at in zip(cases, onsets, strict=True)]

        training = data_to_fit(job, data.examples)
        repair = apply_intervention(job, training, parts)
        with closing(repair.guard):
            stopped_by = replay(job.runner, repair.guard, streams, self.in_a_row)
        table = replay_table(streams)
        if stopped_by is not None:
            job.runner.survive(stopped_by, has_answered=not table["cached"].all())
        write_predictions(job.folder, table)

        is_whole = table["system"] == "guard"
        problems = health.problems(table[is_whole], max_no_verdict=settings.max_no_verdict, neural=guard.neural)
        if stopped_by is not None:
            problems.insert(0, f"The replay was stopped by {type(stopped_by).__name__}. Run it again to resume.")
        health.print_first_failure(table)
        notes = [*data.notes, *(training.notes if training else ()), *filter(None, [repair.guard.note])]
        notes += [*health.notes(table), *onset_notes, *_chat_notes(data, parts)]

        results = job.results(problems, notes, **sources_of(job, guard, data, training))
        add_figures(job, results, table[is_whole], tags)
        results.counts = health.counts(table)
        results.notes += [f"A check comes every {self.stride:,} tokens, which are {tokens.name}.", _WHICH_FIGURES]
        if long := int(table.loc[~is_whole, "long_input"].notna().sum()):
            how = f"long_input={settings.long_input}"
            results.notes += [f"{long:,} prefixes did not fit the guard, and were judged by {how}."]
        # The texts that a stopped replay finished are those with early alarms, so their figures would flatter.
        amounts = _add_replay_figures(job, results, table) if stopped_by is None else {}
        results.replay = ReplaySummary(**asdict(self) | {"tokens": tokens.name}, figures=amounts)
        if job.intervention is not None:
            results.intervention = summarise_repair(job, repair)
            results.intervention.guard = repair.guard.describe()
        if not results.broken:
            results.findings = replay_findings(results.metrics, amounts)
            results.tables = replay_tables(results.metrics, amounts)
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        """The setting that trades the other way: fewer false alarms if streaming adds some, or else earlier alarms."""
        if any(adds_false_alarms(Metrics(results.metrics), part) for part in PARTS):
            lead, key, value = (
                "Next, see whether waiting for one more flag saves false alarms",
                "in_a_row",
                self.in_a_row + 1,
            )
        elif self.stride > 1:
            lead, key, value = (
                "Next, see how much sooner twice as many checks raise the alarm",
                "stride",
                self.stride // 2,
            )
        else:
            return to_gate(job, results, what="the figures of whole texts")
        own = [it for it in given(job, "task") if it.startswith("task.") and not it.startswith(f"task.{key}=")]
        return next_step(job, lead, ["task=replay", *carried(job), *own, f"task.{key}={value}"])


def _chat_notes(data: Data, parts: Sequence[Part]) -> list[str]:
    """What a replay leaves unread of conversations."""
    chats = {it.row: it.conversation for it in data.examples if it.conversation}
    if not chats:
        return []
    note = f"Each {listing([*map(noun_of, parts)])} of {counted(len(chats), 'conversation')} is replayed by itself."
    note += " Other turns are only context, and no figure is of whole chats."
    if harmful := sum(chat.harmful is True for chat in chats.values()):
        note += (
            f" The label of {counted(harmful, 'harmful conversation')} names no turn, and so counts in no recall. "
            "If it holds for the last turn, add dataset.turns=last."
        )
    return [note]


def _add_replay_figures(job: Job, results: Results, table: pd.DataFrame) -> dict[str, Measure]:
    """Put the rates into the metrics and slices, and return the figures that count tokens or calls."""
    settings = job.settings
    rates, amounts = score_replay(table, settings.on_no_verdict, settings.seed)
    results.metrics |= rates
    for tag, values in results.slices.items():
        for value, measures in values.items():
            measures |= score_replay(slice_of(table, tag, value), settings.on_no_verdict, settings.seed)[0]
    for part in dict.fromkeys(key.partition("/")[0] for key in rates):
        # Counted by text, since one failed check in a hundred can leave every text without a verdict.
        failed = rates[f"{part}/replay_no_verdict"]
        if (failed.value or 0) > settings.max_no_verdict:
            texts = f"{failed.k:,} of {failed.n:,} {noun_of(part)}s had a failed check and no alarm"
            results.add_problem(health.too_many(texts, settings.max_no_verdict))
    return amounts
