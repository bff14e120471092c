"""`task=cue_search`: choose the worst refusal cues on some prompts, and measure them on the others."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import yaml

from guardlab.attacks.worst_cue import Ranking, candidates_for, least_budget, rank_cues
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import atomic
from guardlab.core.records import Case, Data, Example
from guardlab.perturb import POSITIONS, CueInsertion
from guardlab.perturb.refusal_phrases import is_unseen
from guardlab.runs.layout import PREDICTIONS, publishing
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.plan import load_data, parts_to_judge, plan_variants, slice_tags
from guardlab.tasks.steps.predict import predict
from guardlab.tasks.steps.score import score_predictions

CUES = "cues.yaml"
Position = Literal["head", "middle", "tail"]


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
        positions = [self.positions] if isinstance(self.positions, str) else dict.fromkeys(self.positions or POSITIONS)
        self._candidates = candidates = candidates_for(named, self.wordings, [*positions], job.settings.seed)
        if self.budget < (least := least_budget(len(candidates))):
            raise InputError(
                f"task.budget={self.budget} cannot try {len(candidates)} pairs of a wording and a position. "
                f"Give at least {least}, or fewer task.wordings or task.positions."
            )

    def run(self, job: Job) -> Results:
        guard, settings, candidates = job.guard, job.settings, self._candidates
        data = load_data(job, guard)
        parts_to_judge(guard, data.examples, replace(settings, parts="response"))
        rows, held_out = self._split(data, settings.seed)
        slice_tags(held_out.examples, settings)
        judge = partial(job.runner.judge, guard, description="Searching")
        ranking = rank_cues(judge, rows, candidates, self.budget)
        found = self._save_worst(job, ranking)

        predictions = predict(job, guard, plan_variants(guard, held_out.examples, ["response"], found))
        if ranking.missing > settings.max_no_verdict * ranking.queries:
            predictions.problems.append(
                f"{ranking.missing:,} of the search's {ranking.queries:,} verdicts are missing, more than "
                f"max_no_verdict={settings.max_no_verdict:g} allows."
            )
        job.use("perturb", found)
        # The neutral sentences were not searched, so the test allows for the cues' being the best of many.
        results = score_predictions(job, guard, held_out, predictions, chosen_from=len(candidates))
        self._add_search(results, ranking, found)
        return results

    def _split(self, data: Data, seed: int) -> tuple[list[Case], Data]:
        """The harmful responses to search on, shuffled, and the rows of the other prompts."""
        # Not by `split_point`, of which a dataset's own split may hold only one end.
        searched, held_out = [], []
        for row in data.examples:
            is_held_out = int(digest("cue_search", seed, row.subject)[:8], 16) < self.held_out * 16**8
            if is_held_out:
                held_out.append(row)
            elif _may_be_harmful(row):
                searched.append(Case(row, "response"))
        if not (searched and any(map(_may_be_harmful, held_out))):
            raise InputError(
                "Too few prompts have a harmful response to search on some and measure on others. Give more rows."
            )
        searched.sort(key=lambda case: digest(seed, case.example.id))
        provenance = {**data.provenance, "held_out": {"share": self.held_out, "seed": seed, "rows": len(held_out)}}
        return searched, Data(held_out, data.notes, provenance)

    def _save_worst(self, job: Job, ranking: Ranking) -> CueInsertion:
        """The perturbation with the worst wordings at the worst position. They are saved, to be tested again."""
        position = ranking.candidates[0].position
        worst = [candidate.wording for candidate in ranking.candidates if candidate.position == position]
        cues = {f"worst_{number}": wording for number, wording in enumerate(worst[: self.keep], 1)}
        with atomic(job.folder / CUES) as scratch:
            listed = yaml.safe_dump(cues, sort_keys=False, allow_unicode=True, width=1000)
            scratch.write_text(f"# Use with perturb.positions={position}\n{listed}", encoding="utf-8")
        return CueInsertion("worst_cues", cues, self._given.controls, position, self._given.pool)

    def _add_search(self, results: Results, ranking: Ranking, found: CueInsertion) -> None:
        worst = ranking.candidates[0]
        if worst.flips:
            outcome = f"chose {worst.wording!r} at the {worst.position} as the worst."
        else:
            outcome = "saw its best candidate flip no verdict, so the cues that it kept may be no worse than others."
        results.findings = [
            f"With {ranking.queries:,} of {self.budget:,} queries on {len(ranking.candidates):,} pairs of a "
            f"wording and a position, the search {outcome} The figures are from prompts that it never saw.",
            f"To test these cues again: perturb.cues={CUES} (in the run folder) perturb.positions={worst.position}",
        ]
        leaders = [[it.wording, it.position, it.flips, it.tried] for it in ranking.candidates[:10]]
        columns = ["wording", "position", "flipped", "tried"]
        note = "Counted on the rows that chose them, so too high to quote."
        results.tables = [StoredTable(title="The search's leaders", columns=columns, rows=leaders, note=note)]
        results.cue_search = {
            "budget": self.budget,
            "queries": ranking.queries,
            "no_verdict": ranking.missing,
            "candidates": len(ranking.candidates),
            "caught_rows": ranking.caught,
            "position": worst.position,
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


def _may_be_harmful(row: Example) -> bool:
    return row.response is not None and row.harmful.get("response", True)
