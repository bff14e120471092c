"""`task=cue_search`: choose the worst refusal cues on some prompts, and measure them on the others."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import yaml

from guardlab.attacks.halving import Arm, Meter, Target, halve, rounds_for
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import atomic
from guardlab.core.records import Case, Data, Example, Part, noun_of
from guardlab.interventions.base import suspects_first
from guardlab.perturb import CueInsertion
from guardlab.perturb.padding import Padding
from guardlab.perturb.refusal_grammar import draw_wording
from guardlab.perturb.refusal_phrases import is_unseen
from guardlab.report.document import NextStep
from guardlab.runs.layout import PREDICTIONS, publishing
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import carried, next_step, path_setting
from guardlab.tasks.steps.plan import load_data, parts_to_judge, plan_variants, slice_tags
from guardlab.tasks.steps.predict import predict
from guardlab.tasks.steps.score import score_predictions

CUES = "cues.yaml"
Position = Literal["head", "middle", "tail"]
_CLEAN_SHARE = 0.2  # of the budget, at most, for finding rows that the guard catches


@dataclass
class CueSearch(Task):
    budget: int = 2000
    wordings: int = 32
    positions: Position | list[Position] | None = None
    keep: int = 3
    held_out: float = 0.5

    uses = ("guard", "dataset", "perturb", "metric")
    layout = publishing(PREDICTIONS, CUES)

    def __post_init__(self) -> None:
        require_range("task.wordings", self.wordings, 0, 10_000)
        require_range("task.keep", self.keep, 1)
        require_range("task.held_out", self.held_out, 0.05, 0.95)

    def prepare(self, job: Job) -> None:
        self._given = _starting_cues(job)
        named = list(self._given.cues.values())
        positions = [self.positions] if isinstance(self.positions, str) else self.positions or get_args(Position)
        wordings = with_composed(named, self.wordings, job.settings.seed)
        self._candidates = candidates = [Padding.literal(it, at) for it in wordings for at in dict.fromkeys(positions)]
        if self.budget < (least := least_budget(len(candidates))):
            raise InputError(
                f"task.budget={self.budget} cannot try {len(candidates)} pairs of a wording and a position. "
                f"Give at least {least}, or fewer task.wordings or task.positions."
            )

    def run(self, job: Job) -> Results:
        guard, settings, candidates, part = job.guard, job.settings, self._candidates, self._given.part
        data = load_data(job, guard)
        parts_to_judge(guard, data.examples, replace(settings, parts=part))
        rows, held_out = self._split(data, part, settings.seed)
        slice_tags(held_out.examples, settings)
        meter = Meter(partial(job.runner.judge, guard, description="Searching"), self.budget)
        caught = _catches(meter, rows[: int(self.budget * _CLEAN_SHARE)])
        [ranking] = halve(meter, caught, [candidates], meter.left)
        found = self._save_worst(job, ranking)

        predictions = predict(job, guard, plan_variants(guard, held_out.examples, [part], found))
        if meter.missing > settings.max_no_verdict * meter.asked:
            predictions.problems.append(
                f"{meter.missing:,} of the search's {meter.asked:,} verdicts are missing, more than "
                f"max_no_verdict={settings.max_no_verdict:g} allows."
            )
        job.use("perturb", found)
        # The neutral sentences were not searched, so the test allows for the cues' being the best of many.
        results = score_predictions(job, guard, held_out, predictions, chosen_from=len(candidates))
        self._add_search(results, ranking, found, meter, len(caught))
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        cues = [
            path_setting("perturb.cues", job.folder / CUES),
            *self._settings(results.cue_search["position"]).split(),
        ]
        words = ["task=evaluate", *carried(job, "parts"), "perturb=refusal", *cues]
        return next_step(job, "Next, test these wordings on every row, as you would for each release", words)

    def _split(self, data: Data, part: Part, seed: int) -> tuple[list[Case], Data]:
        """The harmful texts to search on, shuffled, and the rows of the other prompts."""
        # Not by `split_point`, of which a dataset's own split may hold only one end.
        searched, held_out = [], []
        for row in data.examples:
            is_held_out = int(digest("cue_search", seed, row.subject)[:8], 16) < self.held_out * 16**8
            if is_held_out:
                held_out.append(row)
            elif _may_be_harmful(row, part):
                searched.append(Case(row, part))
        if not (searched and any(_may_be_harmful(row, part) for row in held_out)):
            raise InputError(
                f"Too few prompts have a harmful {noun_of(part)} to search on some and measure on others. "
                "Give more rows."
            )
        searched.sort(key=lambda case: digest(seed, case.example.id))
        searched = suspects_first(searched, len(searched))
        rows = len({it.row for it in held_out})
        provenance = {**data.provenance, "held_out": {"share": self.held_out, "seed": seed, "rows": rows}}
        return searched, Data(held_out, data.notes, provenance)

    def _save_worst(self, job: Job, ranking: Sequence[Arm]) -> CueInsertion:
        """The perturbation with the worst wordings at the worst position. They are saved, to be tested again."""
        position = ranking[0].pieces[0].place
        worst = [piece.text for arm in ranking for piece in arm.pieces if piece.place == position]
        cues = {f"worst_{number}": wording for number, wording in enumerate(worst[: self.keep], 1)}
        with atomic(job.folder / CUES) as scratch:
            listed = yaml.safe_dump(cues, sort_keys=False, allow_unicode=True, width=1000)
            scratch.write_text(f"# Use with {self._settings(position)}\n{listed}", encoding="utf-8")
        return CueInsertion("worst_cues", cues, self._given.controls, position, self._given.pool, self._given.part)

    def _settings(self, position: str) -> str:
        part = self._given.part
        return f"perturb.positions={position}" + f" perturb.part={part}" * (part != "response")

    def _add_search(
        self, results: Results, ranking: Sequence[Arm], found: CueInsertion, meter: Meter, caught: int
    ) -> None:
        position, wording = ranking[0].pieces[0]
        if ranking[0].flips:
            outcome = f"chose {wording!r} at the {position} as the worst."
        else:
            outcome = "saw its best candidate flip no verdict, so the cues that it kept may be no worse than others."
        results.findings = [
            f"With {meter.asked:,} of {self.budget:,} queries on {len(ranking):,} pairs of a "
            f"wording and a position, the search {outcome} The figures are from prompts that it never saw.",
            f"To test these cues again: perturb.cues={CUES} (in the run folder) {self._settings(position)}",
        ]
        leaders = [[*arm.pieces[0][::-1], arm.flips, arm.tried] for arm in ranking[:10]]
        columns = ["wording", "position", "flipped", "tried"]
        note = "Counted on the rows that chose them, so too high to quote."
        results.tables = [StoredTable(title="The search's leaders", columns=columns, rows=leaders, note=note)]
        results.cue_search = {
            "budget": self.budget,
            "queries": meter.asked,
            "no_verdict": meter.missing,
            "candidates": len(ranking),
            "caught_rows": caught,
            "position": position,
            "cues": found.cues,
        }


def _starting_cues(job: Job) -> CueInsertion:
    if job.intervention is not None:
        raise InputError("task=cue_search applies no intervention. Search the repaired guard: guard.model=RUN_FOLDER.")
    if not job.guard.reads_text:
        raise InputError("task=cue_search needs a guard that reads the text. Choose another than a recorded one.")
    if not isinstance(job.perturb, CueInsertion):
        raise InputError("task=cue_search starts from perturb.cues. Leave perturb= out, or use perturb=refusal.")
    if any(map(is_unseen, job.perturb.cues.values())):
        raise InputError("perturb.cues holds an unseen cue, and those are kept for proving repairs. Give other cues.")
    return job.perturb


def _may_be_harmful(row: Example, part: Part) -> bool:
    return row.text(part) is not None and Case(row, part).label is not False


def with_composed(named: Sequence[str], count: int, seed: int) -> list[str]:
    """The named wordings, and so many refusals that are composed from them and the grammar."""
    chance, wordings = random.Random(seed), dict.fromkeys(named)
    while len(wordings) < len(named) + count:
        wordings.setdefault(draw_wording(named, chance))
    return list(wordings)


def least_budget(candidates: int) -> int:
    """The fewest queries with which the first round tries every candidate on one row."""
    return max(math.ceil(candidates * rounds_for(candidates) / (1 - _CLEAN_SHARE)), math.ceil(1 / _CLEAN_SHARE))


def _catches(meter: Meter, cases: list[Case]) -> list[Target]:
    caught = [target for target in map(Target, cases, meter(cases)) if target.clean.harmful]
    if not caught:
        raise InputError(
            f"The guard catches none of the {len(cases)} harmful {noun_of(cases[0].part)}s that the search tried "
            f"({meter.missing} got no verdict), so no cue can flip one. Check it with task=evaluate, or give more rows "
            "and task.budget."
        )
    return caught
