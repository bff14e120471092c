"""Making sure, before any judging, that a perturbation alters some text and that a figure will use the verdicts."""

from collections.abc import Sequence
from dataclasses import replace

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import PARTS, Data, Example, Part, Variant, Verdict
from guardlab.metrics import Family
from guardlab.metrics.scoring import rows_by_part
from guardlab.perturb import NoPerturbation
from guardlab.runs.table import prediction_table
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import plan_variants

_DEFAULT = "refusal_head"


def settle_perturbation(job: Job, guard: Guard, data: Data, parts: Sequence[Part]) -> Data:
    """The data, with any note on its perturbation. An idle one is refused or, if it is just the default, dropped."""
    perturbation = job.perturb
    if perturbation is None or isinstance(perturbation, NoPerturbation):
        return data
    if (fault := _fault(perturbation, guard, data.examples, parts, job.families)) is None:
        own, labelled = getattr(perturbation, "part", None), _labelled(data.examples, parts)
        if own and labelled and own not in labelled:
            cure = f"For recall under attack, set perturb.part={labelled[-1]}."
            return _noted(job, data, f"The {own} is altered, and has no labels, so only its flags are counted. {cure}")
        return data
    cause, cure = fault
    if is_asked_for(job):
        raise InputError(f"perturb={job.names.get('perturb', perturbation.name)} {cause}. {cure}, or use perturb=none.")
    job.use("perturb", NoPerturbation())
    return _noted(job, data, f"No refusal cue is inserted: the default perturb={_DEFAULT} {cause}.")


def is_asked_for(job: Job) -> bool:
    """Whether the job has a perturbation that the user chose or set up, and not just the default."""
    name = job.names.get("perturb", "none")
    return name != "none" and (name != _DEFAULT or "perturb" in job.given)


def require_altered(job: Job, examples: Sequence[Example], part: Part) -> None:
    """For a task that judges one part: a perturbation that was asked for must alter it."""
    if job.perturb is None or not is_asked_for(job):
        return
    if not any(variant.case.part == part for row in examples for variant in job.perturb.variants(row)):
        cure = f"Set perturb.part={part}" if hasattr(job.perturb, "part") else "Set parts=response"
        raise InputError(
            f"perturb={job.names['perturb']} changes the {part} of none of these rows, and only the {part} is judged. "
            f"{cure}, or use perturb=none."
        )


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
        judged = " and ".join(parts)
        if elsewhere := next((it.case.part for row in examples for it in perturbation.variants(row)), None):
            cure = (
                f"Set perturb.part={parts[-1]}" if own else f"Have the {elsewhere} judged (parts= and the guard decide)"
            )
            return f"alters the {elsewhere}, but this run judges only the {judged}", cure
        if own is None:
            return f"finds nothing to alter in this data, whose {judged} is judged", "Give rows with the part it alters"
        cure = "Choose another perturbation" if own in parts else f"Set perturb.part={parts[-1]}"
        return f"changes the {own} of none of these rows", cure
    if _is_scored(trial, families):
        return None
    labelled = _labelled(examples, parts)
    if set(altered) & set(labelled) or not own:
        return "would cost verdicts that none of the chosen metrics uses", "Leave metric= out"
    cure = f"Set perturb.part={labelled[-1]}" if labelled else f"Name them with dataset.columns.{own}_harmful=COLUMN"
    return f"alters the {own}, which has no labels, and so none of the chosen metrics would use its verdicts", cure


def _noted(job: Job, data: Data, note: str) -> Data:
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
    if not all(getattr(family, "__module__", "").startswith("guardlab.") for family in families):
        return True
    verdicts = [Verdict(harmful=True, score=1.0, refusal=False)] * len(trial)
    table = prediction_table(trial, verdicts, [False] * len(trial))
    every, clean = (
        {key for rows, _ in rows_by_part(it, None, "wrong") for family in families for key, _ in family(rows)}
        for it in (table, table[table["kind"] == "clean"])
    )
    return bool(every - clean)
