"""From candidates and rows to a published recommendation, or to a sheet to label."""

import shlex
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.jsonable import encodable
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS, Data, Example, Part
from guardlab.metrics.choice import Goal, choose
from guardlab.metrics.operating import strata
from guardlab.metrics.weighted import Mask, Sample
from guardlab.runs.layout import (
    PREDICTIONS,
)
from guardlab.runs.results import Results, as_entries
from guardlab.runs.stored import StoredRun, broken_runs, read_run
from guardlab.tasks.choose import Choose
from guardlab.tasks.choosing import candidates as gathering
from guardlab.tasks.choosing import sheet, summary
from guardlab.tasks.choosing.candidates import Candidate
from guardlab.tasks.choosing.changed_files import changed_since
from guardlab.tasks.choosing.figures import Scorer
from guardlab.tasks.choosing.setups import (
    Setup,
    arguments,
    candidate_names,
    has_unversioned_function,
    named_guard,
    stored_guard,
    wanted_parts,
)
from guardlab.tasks.job import Job
from guardlab.tasks.steps.perturb import require_altered
from guardlab.tasks.steps.plan import parts_to_judge

VERDICTS = "candidates.parquet"
_SHEET_ROWS = 200
_FOR_GUARDS_ONLY = {"dataset": "sample", "perturb": "refusal_head"}  # with their defaults


@dataclass(frozen=True)
class Common:
    """The rows that all candidates are judged on."""

    part: Part
    rows: pd.DataFrame  # indexed by key
    examples: list[Example]  # empty if all candidates are finished runs
    sample: Sample
    first_split: Mask
    second_from: float | None  # as in dataset.prompt_range, if that gives the same split
    plan: sheet.Plan | None
    labels: dict[str, bool]  # from a sheet
    notes: list[str]


def choose_and_report(job: Job, task: Choose) -> Results:
    for group in ("intervention", "evidence"):
        if job.names.get(group, "none") != "none":
            raise InputError(f"task=choose takes no {group}. Run task=evaluate with it, and give that in task.runs.")
    for group, default in () if task.guards else _FOR_GUARDS_ONLY.items():
        if job.names.get(group, default) != default:
            raise InputError(
                f"task.runs are scored on their own rows and attacks. Leave {group}= out, or add task.guards."
            )
    named = [named_guard(job, entry) for entry in task.guards]
    plan = sheet.Plan.load(task.labels, task.plan) if task.labels else None
    stored = _read_runs(job, task.runs)
    names = candidate_names(task.guards, stored)
    guards = {name: guard for name, (_, guard) in zip(names, named, strict=False)}
    runs = dict(zip(names[len(named) :], stored, strict=True))
    setups: dict[str, Setup | None] = {name: setup for name, (setup, _) in zip(names, named, strict=False)}
    outdated = []
    for name, run in runs.items():
        setup = setups[name] = stored_guard(run, name)
        if setup and setup.stored and (changed := changed_since(run, setup.stored)):
            setups[name] = None
            outdated.append(f"{name}: {changed[0]} has changed since the run, so no overrides can repeat it.")
        elif setup and has_unversioned_function(setup):
            outdated.append(f"{name}: its figures are the function's as it was then. task.guards judges it afresh.")

    data = job.dataset.load(reserved=[c for it in guards.values() for c in it.columns]) if guards else Data([])
    job.announce(*data.notes)
    common = _common_rows(job, task, data, guards, runs, plan)
    if guards:
        require_altered(job, common.examples, common.part)
    to_attack = set(common.rows["example"][common.sample.gold == 1])  # robustness is recall
    reference = gathering.as_run(job.names["dataset"] if guards else task.runs[0], common.rows)
    finished = [gathering.from_run(name, run, reference, common.part, to_attack) for name, run in runs.items()]
    dataset = {"name": job.names.get("dataset"), **data.provenance} if guards else stored[0].provenance["dataset"]

    found: list[Candidate] = []
    for name, guard in guards.items():
        asked = (common.examples, common.part, {it.id for it in common.examples if encodable(it.id) in to_attack})
        candidate, judged = gathering.from_guard(name, guard, job, *asked, task.timed_rows)
        found.append(candidate)
        if judged.problems:
            _save(job, found, common)
            problems = [f"{name}: {problem.replace(PREDICTIONS, VERDICTS)}" for problem in judged.problems]
            return job.results(problems, candidate.notes, dataset=dataset)
    found += finished
    _save(job, found, common)

    notes = [*data.notes, *common.notes, *outdated, *(note for candidate in found for note in candidate.notes)]
    sections = _conclude(job, task, common, found, setups, notes)
    overrides = sections["choice"].get("overrides")
    how = [f"To run it, add your dataset to:\nguardlab {shlex.join(overrides)}"] if overrides else []
    return job.results([], notes + how, dataset=dataset, candidates={it.name: it.about for it in found}).fill(sections)


def _read_runs(job: Job, folders: list[str]) -> list[StoredRun]:
    runs = [read_run(folder, job.families) for folder in folders]
    if problems := broken_runs(runs):
        raise InputError(" ".join(problems))
    for run in runs:
        if (kind := run.results.get("task")) != "evaluate":
            raise InputError(f"{run.folder} is a run of task={kind}. Give runs of task=evaluate in task.runs.")
    return runs


def _common_rows(
    job: Job, task: Choose, data: Data, guards: dict[str, Guard], runs: dict[str, StoredRun], plan: sheet.Plan | None
) -> Common:
    offered: dict[str, Any] = {name: parts_to_judge(it, data.examples, job.settings) for name, it in guards.items()}
    offered |= {name: list(run.table["part"].unique()) for name, run in runs.items()}
    labelled = {part for example in data.examples for part in PARTS if part in example.harmful}
    labelled |= {part for run in runs.values() for part in run.table["part"][run.table["gold"].notna()]}
    part = gathering.choose_part(offered, labelled, [plan.part] if plan else wanted_parts(job.settings))
    notes = [f"Only {part}s are judged. parts= chooses another part."]

    examples = data.examples
    if any(guard.reads_text for guard in guards.values()):
        examples = [example for example in examples if example.text(part) is not None]
        if lacking := len(data.examples) - len(examples):
            notes.append(f"{lacking:,} rows have no {part}, and are left out.")
    rows = gathering.blank_rows(examples, part) if guards else gathering.clean_rows(next(iter(runs.values())), part)
    rows = sheet.keyed(rows)
    # With no prompt to share, copies of a text are what must stay in one split.
    by_text = (rows["prompt"].fillna("") == "") & rows["text"].notna()
    rows.loc[by_text, "group"] = [Example("", prompt=f"text: {text}").group for text in rows["text"][by_text]]
    if any(example.history for example in examples):
        rows["history"] = [encodable("\n".join(f"{t.role}: {t.content}" for t in it.history)) for it in examples]

    gold = rows["gold"].to_numpy(dtype=float, na_value=np.nan)
    sample = Sample.plain(gold, pd.factorize(rows["group"])[0])
    labels: dict[str, bool] = {}
    if plan and task.labels:
        labels, said = sheet.read_sheet(task.labels, plan, rows)
        sample = sheet.weigh(plan, rows, labels)
        notes += said + ["Only the sheet's labels are used, not those in the data."] * (part in labelled)
    elif 0 < (blank := int(np.isnan(gold).sum())) < len(gold):
        notes.append(
            f"{blank:,} of {len(gold):,} rows have no label. Unless the rest were drawn at random, the figures are "
            f"biased: draw a sheet with dataset.columns.{part}_harmful=false."
        )
    # Example.split_point. The middle one, as the data may itself be a range of them.
    points = np.array([int(group[:8], 16) / 16**8 for group in rows["group"]])
    middle = float((distinct := np.unique(points))[len(distinct) // 2])
    return Common(part, rows, examples, sample, points < middle, None if by_text.any() else middle, plan, labels, notes)


def _save(job: Job, found: list[Candidate], common: Common) -> None:
    table = pd.concat([candidate.table.assign(system=candidate.name) for candidate in found], ignore_index=True)
    table["held_out"] = table["example"].isin(common.rows["example"][~common.first_split])
    with atomic(job.folder / VERDICTS) as scratch:
        table.to_parquet(scratch, index=False, compression="zstd")


def _conclude(
    job: Job, task: Choose, common: Common, found: list[Candidate], setups: dict[str, Setup | None], notes: list[str]
) -> dict[str, Any]:
    """The sections of results.json. It adds to the notes."""
    sample, second = common.sample, ~common.first_split
    scorer = Scorer(found, common.rows["example"], sample, job.settings.on_no_verdict)
    counts = {
        name: {label: int((sample.gold[rows] == (label == "harmful")).sum()) for label in ("harmful", "harmless")}
        for name, rows in (("first", ~second), ("second", second))
    }
    splits = {**counts, "second_from": common.second_from, "weighted": sample.weighted}
    enough = all(count for split in counts.values() for count in split.values())
    fate = f"follow on_no_verdict={scorer.policy}" if enough or scorer.policy != "wrong" else "are left out"
    for candidate in found:
        if missing := int((candidate.table["status"] != "ok").sum()):
            notes.append(f"{candidate.name}: {missing:,} missing verdicts {fate}.")
    drawn = _draw(job, task, common, scorer, needed=not enough)
    facts: dict[str, Any] = {"part": common.part, "splits": splits, "sheet": drawn, "from_sheet": bool(common.plan)}
    if enough:
        goal = Goal(task.max_fpr, task.confidence, task.margin, scorer.policy)
        chainable = {name for name, setup in setups.items() if setup and task.cascades}
        choice = choose(
            scorer.panel, sample, ~second, goal, scorer.costs, lambda it: it in chainable, scorer.caught_under_attack
        )
        metrics = scorer.of_choice(choice, second, task.prevalence)
        if scorer.unlike:
            notes.append(f"Recall under attack is left out for {', '.join(scorer.unlike)}: other variants were used.")
        settles = choice.pick if choice.outcome in ("best", "only", "level", "tied") else None
        labelled = int((~np.isnan(sample.gold)).sum())
        facts |= {
            "outcome": choice.outcome,
            "pick": choice.pick and choice.pick.name,
            "rivals": choice.rivals,
            "overrides": settles and arguments(settles, setups, common.part, job.folder),
            "label_more": choice.growth and summary.rounded_up(labelled * (choice.growth - 1)),
            "cascades_tried": choice.cascades_tried,
            "options": {option.name: asdict(option) for option in choice.options},
            "perturbations": scorer.perturbations,
        }
    else:
        metrics = scorer.without_labels()
        facts |= {"outcome": "unlabelled", "options": {name: {} for name in scorer.panel}}
    entries = as_entries(metrics)
    told = summary.tell(task, facts, entries, len(common.rows), job.folder)
    return {"counts": {"examples": len(common.rows)}, "metrics": entries, "slices": {}, "choice": facts, **told}


def _draw(job: Job, task: Choose, common: Common, scorer: Scorer, needed: bool) -> int | None:
    """Write a first sheet, or a longer one that keeps the labels so far, and return its length."""
    if plan := common.plan:
        if (size := min(task.sheet_rows or 0, len(common.rows))) <= plan.size:
            return None
        plan = plan.model_copy(update={"size": size})
    elif needed and np.isnan(common.sample.gold).any():
        size = task.sheet_rows or _SHEET_ROWS
        plan = sheet.Plan.draw(common.rows.index, strata(scorer.panel), common.part, size, job.settings.seed)
    else:
        return None
    sheet.write_sheet(job.folder, plan, common.rows, common.labels)
    return plan.size
