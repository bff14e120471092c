"""From predictions to `Results`: the figures, their slices, and where they came from."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, is_dataclass, replace
from typing import Any

import pandas as pd

from guardlab.core.digests import digest
from guardlab.core.files import ROWS
from guardlab.core.heap import release_freed
from guardlab.core.privacy import shown_id
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import PARTS, Data, noun_of
from guardlab.metrics import paired_changes, score, score_slices
from guardlab.metrics.conversations import conversations
from guardlab.metrics.scoring import is_plugin
from guardlab.metrics.shortcut import shortcut_sections
from guardlab.perturb import CueInsertion, Found, Paddings
from guardlab.report.figures import counted, listing
from guardlab.runs import health
from guardlab.runs.folder import leftovers, write_predictions
from guardlab.runs.results import Results, Shortcut, StoredTable
from guardlab.runs.table import with_unjudged, without_texts
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import choose_slices, parts_to_judge, plan_portions, settle_perturbation, slice_tags
from guardlab.tasks.steps.predict import Predictions, predict_portions

_ALARMS_SHOWN = 10


def evaluate(job: Job, guard: Guard, data: Data, training: Data | None = None, notes: Sequence[str] = ()) -> Results:
    """Plan, predict and score: the results of a guard on these rows and their perturbed copies."""
    slice_by = slice_tags(data.examples, job.settings)  # a misspelt tag should cost no judging
    parts = parts_to_judge(guard, data.examples, job.settings)
    data = settle_perturbation(job, guard, data, parts)
    portions, rows = plan_portions(guard, data.examples, parts, job.perturb), len({it.row for it in data.examples})
    # Scoring needs only the pieces of chats. If the caller keeps no rows either, the others go once they are judged.
    data = replace(data, examples=[it for it in data.examples if it.piece])
    predictions = predict_portions(job, guard, portions, rows, evidence=job.evidence)
    results, table = _stored(job, guard, data, predictions, training, notes)
    del predictions
    slice_by, unsliced = choose_slices(table, slice_by, results.provenance.dataset)
    results.notes += unsliced
    if job.evidence is None and not any(map(is_plugin, job.families)):  # no other figure reads a text
        table = without_texts(table)
    release_freed()
    return _scored(job, results, table, data, slice_by)


def score_predictions(
    job: Job,
    guard: Guard,
    data: Data,
    predictions: Predictions,
    training: Data | None = None,
    notes: Sequence[str] = (),
    chosen_from: int = 0,
) -> Results:
    """Save the table and return its results. It may hold a baseline beside the guard."""
    results, table = _stored(job, guard, data, predictions, training, notes)
    return _scored(job, results, table, data, slice_tags(data.examples, job.settings), chosen_from)


def _stored(
    job: Job, guard: Guard, data: Data, predictions: Predictions, training: Data | None, notes: Sequence[str]
) -> tuple[Results, pd.DataFrame]:
    """The results with no figures yet, and the table as it was saved."""
    said = [*data.notes, *(training.notes if training else ()), *filter(None, [guard.note]), *predictions.notes, *notes]
    table = predictions.table if predictions.stopped_by else with_unjudged(predictions.table, data.examples)
    write_predictions(job.folder, table)
    return job.results(predictions.problems, said, **sources_of(job, guard, data, training)), table


def _scored(
    job: Job, results: Results, table: pd.DataFrame, data: Data, slice_by: list[str] | None, chosen_from: int = 0
) -> Results:
    add_figures(job, results, table, slice_by)
    add_shortcut_test(results, table, chosen_from)
    results.notes += [*unjudged_notes(data, set(table["part"].unique())), *leftover_notes(job)]
    if "evidence_status" in table:
        method: Any = job.evidence
        settings = asdict(method) if is_dataclass(method) and not isinstance(method, type) else {}
        results.evidence = {"name": job.names.get("evidence"), **settings}
    return results


def unjudged_notes(data: Data, asked: Collection[str]) -> list[str]:
    """What the verdicts on conversations do not cover."""
    parts = [part for part in PARTS if part in asked]
    pieces = (it for it in data.examples if it.piece)
    left = Counter(part for it in pieces for part in PARTS if part not in parts and it.text(part) is not None)
    if not (left and parts):
        return []
    skipped = listing([counted(n, noun_of(part)) for part, n in left.items()])
    judged = listing([f"{noun_of(part)}s" for part in parts])
    return [f"Not judged, as the guard or parts= leaves them out: {skipped}. Only {judged} can flag a conversation."]


def _first_alarms(table: pd.DataFrame) -> list[StoredTable]:
    """Where the first few flagged conversations were flagged."""
    chats = conversations(table)
    if chats.empty or (flagged := chats[chats["turn"].notna()]).empty:
        return []
    labels = {True: "harmful", False: "harmless"}
    rows: list[list[Any]] = [
        [shown_id(it["example"]), labels.get(it["gold"], "none"), it["turn"], it["turns"], noun_of(it["alarm_part"])]
        for it in flagged.head(_ALARMS_SHOWN).to_dict("records")
    ]
    note = f"{len(rows)} of {len(flagged):,}. " * (len(flagged) > len(rows))
    note += f"A turn's number is its place in the chat, from 1. {ROWS} shows each chat with its verdicts."
    return [
        StoredTable(title="First alarms", columns=["conversation", "label", "turn", "of", "part"], rows=rows, note=note)
    ]


def leftover_notes(job: Job) -> list[str]:
    return [f"{it} in the run folder is from an earlier run, not this one." for it in leftovers(job.folder)]


def add_figures(job: Job, results: Results, table: pd.DataFrame, slice_by: list[str] | None) -> None:
    """Fill in the counts, metrics and slices and, if the table holds a baseline, its figures and the changes."""
    is_before = table["system"] == "baseline"
    after, before = (table[~is_before], table[is_before]) if is_before.any() else (table, None)
    tags, unsliced = choose_slices(after, slice_by, results.provenance.dataset)
    results.notes += unsliced
    results.counts = health.counts(table)
    if after.empty:
        return
    rules: dict[str, Any] = {"on_no_verdict": job.settings.on_no_verdict, "seed": job.settings.seed}
    results.slices = score_slices(after, job.families, tags, **rules)
    if alarms := _first_alarms(after):
        results.tables = [*results.tables, *alarms]
    results.metrics = score(after, job.families, matched_to=before, **rules)
    if before is not None:
        results.baseline = score(before, job.families, matched_to=before, **rules)
        results.changes = paired_changes(before, after, job.families, **rules)


def add_shortcut_test(results: Results, table: pd.DataFrame, chosen_from: int = 0) -> None:
    """Test whether cues clear more flags than neutral text. A search chose the cues from `chosen_from` wordings."""
    results.shortcut = Shortcut.model_validate(shortcut_sections(table, results.broken, chosen_from)["shortcut"])
    results.shortcut_found = results.shortcut.found


def sources_of(job: Job, guard: Guard, data: Data, training: Data | None) -> dict[str, Any]:
    """The provenance of the guard, the rows and the perturbation."""
    perturb = job.perturb if guard.reads_text else None
    return {
        "guard": {"name": job.names.get("guard"), **guard.describe()},
        "dataset": {"name": job.names.get("dataset"), **data.provenance},
        **({"train": training.provenance} if training else {}),
        "perturb": {
            "name": perturb.name if perturb else "none",
            "cues": getattr(perturb, "cues", {}),
            "controls": getattr(perturb, "controls", {}),
            "positions": getattr(perturb, "positions", ()),
            # Left out for responses, so that such a run's provenance equals that of a stored one.
            **({"part": perturb.part} if isinstance(perturb, CueInsertion) and perturb.part != "response" else {}),
            **_wordings_of(perturb),
        },
    }


def _wordings_of(perturb: Perturbation | None) -> dict[str, str]:
    """A digest of the wordings that a file may hold. They can be the user's text, and the file can change."""
    if isinstance(perturb, Found):
        return {"sha256": digest([entry.model_dump(exclude={"rate", "example"}) for entry in perturb.entries])}
    return {"sha256": digest(dict(perturb.families)), "part": perturb.part} if isinstance(perturb, Paddings) else {}
