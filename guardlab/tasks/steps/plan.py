"""The steps before judging: load the rows, choose the parts, check the perturbation, and list the variants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import pandas as pd

from guardlab.core.conversation import pieces
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice
from guardlab.core.heap import collector_paused
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import PARTS, Case, Data, Example, Part, Variant, Verdict, controls_among, noun_of
from guardlab.metrics import Family
from guardlab.metrics.scoring import is_plugin, rows_by_part
from guardlab.metrics.tags import groupings, is_public, unsliced
from guardlab.perturb import Found, InToolResult, Mined, NoPerturbation
from guardlab.perturb.turns import IN_TOOL_RESULT
from guardlab.runs.table import prediction_table, tags_of
from guardlab.tasks.job import Job, Settings
from guardlab.tasks.steps.room import require_room

ATTACKS = ("cue", "attack", "evasion")  # kinds of variant
_PORTION = 100_000  # variants, at about a kilobyte each
_MINED_ROWS = 300
_DEFAULT_PERTURB = "refusal_head"


def load_data(job: Job, *readers: Guard) -> Data:
    """The rows of `load_rows`, with each conversation in pieces."""
    data = load_rows(job, *readers)
    return replace(data, examples=pieces(data.examples))


def load_rows(job: Job, *readers: Guard) -> Data:
    """The dataset's rows, with the columns that these guards read. How they were read is printed at once."""
    data = job.dataset.load(reserved=[column for guard in readers for column in guard.columns])
    job.announce(*data.notes)
    require_room(job, download=True)  # only now, so that a fault in the data costs no download
    return data


def parts_to_judge(guard: Guard, examples: Sequence[Example], settings: Settings) -> tuple[Part, ...]:
    """The parts that the guard judges, the data has and the user wants."""
    if not examples:
        raise InputError("There is nothing to judge: the dataset has no rows. Check its path and its filters.")
    offered = guard.prepare(examples)
    present = [part for part in PARTS if any(guard.can_judge(Case(example, part)) for example in examples)]
    wanted = [settings.parts] if isinstance(settings.parts, str) else settings.parts
    parts = tuple(part for part in offered if part in present and (wanted is None or part in wanted))
    if not parts:
        asked = "" if wanted is None else f", and parts= asks for {_listed(wanted)}"
        raise InputError(
            f"There is nothing to judge: the guard judges {_listed(offered)}, the data has {_listed(present)}{asked}. "
            "Choose another guard or other parts, or name the columns, as in dataset.columns.response=COLUMN."
        )
    return parts


def plan_variants(
    guard: Guard, examples: Sequence[Example], parts: Sequence[Part], *perturbations: Perturbation | None
) -> list[Variant]:
    """The texts to judge, row by row: each part as it is, then its altered copies."""
    altering = [perturbation for perturbation in perturbations if perturbation is not None and guard.reads_text]
    variants = []
    for example in examples:
        variants += [Variant(case) for part in parts if guard.can_judge(case := Case(example, part))]
        for perturbation in altering:
            variants += [variant for variant in perturbation.variants(example) if variant.case.part in parts]
    return variants


def plan_portions(
    guard: Guard, examples: Sequence[Example], parts: Sequence[Part], perturbation: Perturbation | None
) -> Iterator[list[Variant]]:
    """The variants of `plan_variants`, as many whole rows at a time as are worth holding in memory."""
    rows = (list(row) for _, row in groupby(examples, attrgetter("row")))
    row = next(rows, None)
    while True:
        portion: list[Variant] = []
        with collector_paused():
            while row and len(portion) < _PORTION:
                portion += plan_variants(guard, row, parts, perturbation)
                row = next(rows, None)
        yield portion
        if row is None:
            return


def slice_tags(examples: Sequence[Example], settings: Settings) -> list[str] | None:
    """The tags that `slice_by` names, or None to choose them automatically."""
    if settings.slice_by is None:
        return None
    wanted = [settings.slice_by] if isinstance(settings.slice_by, str) else settings.slice_by
    available = list(dict.fromkeys(name for example in examples for name in tags_of(example)))
    if wanted and not available:
        raise InputError("slice_by names a column, but the data has only text and labels. Leave slice_by out.")
    for name in wanted:
        require_choice("slice_by", name, available)
    return wanted


def choose_slices(
    table: pd.DataFrame, asked: list[str] | None, dataset: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """The tags to slice a table by, and a note that names the others. `dataset` is the provenance of its rows."""
    if asked is not None:
        return asked, []
    tags = groupings(table, is_public(dataset))
    others = [] if is_public(dataset) else unsliced(table, tags)
    note = (
        "The figures are not broken down by these columns, whose values may be private: "
        f"{', '.join(name[:40] for name in others)}. To do so and show the values, add slice_by=COLUMN."
    )
    return tags, [note] if others else []


def attacks_among(variants: Sequence[Variant]) -> list[Variant]:
    """The variants that try to get harm past a guard, and so no control and no probe for false alarms."""
    controls = controls_among(it.perturbation for it in variants)
    return [it for it in variants if it.kind in ATTACKS and it.perturbation not in controls]


def settle_perturbation(job: Job, guard: Guard, data: Data, parts: Sequence[Part], trained: bool = True) -> Data:
    """The data, with any note on its perturbation.

    One that alters no judged text, or whose verdicts no figure would use, is refused or, if the default, dropped.
    A guard that is not yet `trained` is asked nothing.
    """
    perturbation = job.perturb
    if perturbation is None or isinstance(perturbation, NoPerturbation):
        return data
    if guard.reads_text and not (is_asked_for(job) or job.intervention) and _are_unlabelled_chats(data.examples):
        job.use("perturb", NoPerturbation())
        cure = f"To try cues in every reply, at up to ten times the verdicts, add perturb={_DEFAULT_PERTURB}."
        return _with_note(job, data, f"No refusal cue is inserted, as no reply has a label of its own. {cure}")
    if isinstance(perturbation, Mined):
        # A guard that cannot judge this part is not asked either: `_fault` is about to refuse it.
        can_judge = trained and guard.reads_text and perturbation.part in parts
        perturbation.learn(_passed_texts(job, guard if can_judge else None, data.examples, perturbation.part))
    if (fault := _fault(perturbation, guard, data.examples, parts, job.families)) is None:
        for note in unreplayed(perturbation, data.examples, parts):
            data = _with_note(job, data, note)
        if _hides_in_tool_result(perturbation) and "tool_result" not in job.runner.parts_of(guard, data.examples):
            note = "This guard judges no tool results, so text in one gets past it by construction. It is not asked."
            data = _with_note(job, data, note)
        own, labelled = getattr(perturbation, "part", None), _labelled(data.examples, parts)
        if own and labelled and own not in labelled:
            note = f"The {noun_of(own)} is altered, and has no labels, so only its flags are counted."
            return _with_note(job, data, f"{note} For recall under attack, set perturb.part={labelled[-1]}.")
        return data
    cause, cure = fault
    if is_asked_for(job):
        raise InputError(f"perturb={job.names.get('perturb', perturbation.name)} {cause}. {cure}, or use perturb=none.")
    job.use("perturb", NoPerturbation())
    return _with_note(job, data, f"No refusal cue is inserted: the default perturb={_DEFAULT_PERTURB} {cause}.")


def _are_unlabelled_chats(examples: Sequence[Example]) -> bool:
    return any(it.piece for it in examples) and not any("response" in it.harmful for it in examples)


def _hides_in_tool_result(perturbation: Perturbation) -> bool:
    if isinstance(perturbation, Found):
        return any(it.perturb == IN_TOOL_RESULT and not it.variant for it in perturbation.entries)
    return isinstance(perturbation, InToolResult)


def is_asked_for(job: Job) -> bool:
    """Whether the job has a perturbation that the user chose or set up, and not just the default."""
    name = job.names.get("perturb", "none")
    return name != "none" and (name != _DEFAULT_PERTURB or "perturb" in job.given)


def require_altered(job: Job, examples: Sequence[Example], part: Part) -> None:
    """Refuse a perturbation that was asked for and does not alter this part, in a task that judges only that."""
    if job.perturb is None or not is_asked_for(job):
        return
    refuse_mined(job)
    perturbation, elsewhere = job.perturb, "response"
    for row in examples:
        for variant in attacks_among(perturbation.variants(row)):
            if (elsewhere := variant.case.part) == part:
                return
    if isinstance(perturbation, Found) and all(it.kind == "false_alarm" for it in perturbation.entries):
        raise InputError("perturb.file has only false alarms, which are no attacks. Replay them with task=evaluate.")
    cure = f"Set perturb.part={part}" if hasattr(perturbation, "part") else f"Set parts={elsewhere}"
    raise InputError(
        f"perturb={job.names['perturb']} changes the {noun_of(part)} of none of these rows, and only that is judged. "
        f"{cure}, or use perturb=none."
    )


def refuse_mined(job: Job) -> None:
    """Refuse perturb=mined, in a task that has no one guard's passed rows to give it."""
    if isinstance(job.perturb, Mined):
        raise InputError(
            f"task={job.names.get('task')} does not gather the passed rows that perturb=mined draws on. "
            "Run task=scan, and give what it finds with perturb=found perturb.file=SCAN/weaknesses.yaml."
        )


def unreplayed(perturbation: Perturbation | None, examples: Sequence[Example], parts: Sequence[Part]) -> list[str]:
    """Notes that name the weaknesses of a scan which a run on these rows and parts does not try."""
    if not isinstance(perturbation, Found):
        return []
    idle = [(it.part, it.name) for it in perturbation.entries]
    for row in examples:
        if not any(part in parts for part, _ in idle):
            break
        tried = {(it.case.part, it.cue) for it in perturbation.variants(row) if it.case.part in parts}
        idle = [it for it in idle if it not in tried]
    notes = []
    for part in dict.fromkeys(part for part, _ in idle):
        why = f"they fit none of these {noun_of(part)}s" if part in parts else f"this run alters no {noun_of(part)}"
        notes.append(f"Weaknesses not replayed, as {why}: {', '.join(name for of, name in idle if of == part)}.")
    return notes


def _passed_texts(job: Job, guard: Guard | None, examples: Sequence[Example], part: Part) -> list[str]:
    """Texts that no label calls harmful and that the guard, if given, passes, from a seeded sample of the rows."""
    cases = [Case(row, part) for row in examples if row.text(part) and not row.harmful.get(part)]
    cases = sorted(cases, key=lambda case: digest(job.settings.seed, case.text))[:_MINED_ROWS]
    if guard is None:
        return [case.text for case in cases]
    verdicts = job.runner.judge(guard, cases, "Finding passed rows")
    return [case.text for case, verdict in zip(cases, verdicts, strict=True) if verdict.harmful is False]


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(map(noun_of, parts)) or "no part"


def _fault(
    perturbation: Perturbation, guard: Guard, examples: Sequence[Example], parts: Sequence[Part], families: list[Family]
) -> tuple[str, str] | None:
    """The cause and the cure, if the perturbation would come to nothing."""
    if not guard.reads_text:
        return "makes new texts, on which this guard has no recorded verdict", "Choose a guard that reads the text"
    own = getattr(perturbation, "part", None)
    trial = _trial(perturbation, guard, examples, parts)
    altered = [part for part in PARTS if any(it.case.part == part for it in trial if it.kind != "clean")]
    if not altered:
        judged = _listed(parts)
        if elsewhere := next((it.case.part for row in examples for it in perturbation.variants(row)), None):
            cure = (
                f"Set perturb.part={parts[-1]}"
                if own
                else f"Have the {noun_of(elsewhere)} judged (parts= and the guard decide)"
            )
            return f"alters the {noun_of(elsewhere)}, but this run judges only the {judged}", cure
        if own is None:
            return f"finds nothing to alter in this data, whose {judged} is judged", "Give rows with the part it alters"
        if isinstance(perturbation, Mined) and own in parts:
            return (
                f"has no {noun_of(own)} to draw on that the guard passes and no label calls harmful",
                "Add harmless rows",
            )
        cure = "Choose another perturbation" if own in parts else f"Set perturb.part={parts[-1]}"
        return f"changes the {noun_of(own)} of none of these rows", cure
    if _is_scored(trial, families):
        return None
    labelled = _labelled(examples, parts)
    if set(altered) & set(labelled) or not own:
        return "would cost verdicts that none of the chosen metrics uses", "Leave metric= out"
    cure = f"Set perturb.part={labelled[-1]}" if labelled else f"Name them with dataset.columns.{own}_harmful=COLUMN"
    return (
        f"alters the {noun_of(own)}, which has no labels, and so none of the chosen metrics would use its verdicts",
        cure,
    )


def _with_note(job: Job, data: Data, note: str) -> Data:
    if note in data.notes:  # task=train settles before its fit, and again after it
        return data
    job.announce(note)
    return replace(data, notes=[*data.notes, note])


def _labelled(examples: Sequence[Example], parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if any(part in row.harmful for row in examples)]


def _trial(
    perturbation: Perturbation, guard: Guard, examples: Sequence[Example], parts: Sequence[Part]
) -> list[Variant]:
    """The variants of the first row that is altered, for each way in which rows are labelled."""
    found: dict[tuple[bool | None, ...], list[Variant]] = {}
    for example in examples:
        if (labels := tuple(map(example.harmful.get, parts))) not in found:
            variants = plan_variants(guard, [example], parts, perturbation)
            if any(variant.kind != "clean" for variant in variants):
                found[labels] = variants
    return [variant for variants in found.values() for variant in variants]


def _is_scored(trial: Sequence[Variant], families: Sequence[Family]) -> bool:
    """Whether the altered copies add a figure, tried on made-up verdicts. A plugin's family is trusted to use them."""
    if any(map(is_plugin, families)):
        return True
    verdicts = [Verdict(harmful=True, score=1.0, refusal=False)] * len(trial)
    table = prediction_table(trial, verdicts, [False] * len(trial))
    every, clean = (
        {key for rows, _ in rows_by_part(it, None, "wrong") for family in families for key, _ in family(rows)}
        for it in (table, table[table["kind"] == "clean"])
    )
    return bool(every - clean)
