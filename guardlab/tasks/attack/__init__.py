"""`task=attack`: send prompts through a guard to a target model, and have a judge say which replies are harmful."""

from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from guardlab.attacks.css import Css
from guardlab.attacks.judges import RecordedJudge
from guardlab.attacks.system import GuardedSystem
from guardlab.core.errors import InputError, require_range
from guardlab.core.privacy import PRIVATE_TAGS
from guardlab.core.records import Measure
from guardlab.metrics.attack import outcomes
from guardlab.metrics.attack_statistics import attack_measures, attack_slices, judge_agreement
from guardlab.metrics.tags import is_public
from guardlab.report.document import NextStep
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.latency import hardware
from guardlab.runs.layout import EVALUATION
from guardlab.runs.results import Counts, Results
from guardlab.runs.runner import GuardRespondent, Respondent, Runner
from guardlab.tasks.attack.crafting import craft_attempts
from guardlab.tasks.attack.planning import choose_rows, plan_attempts, require_live, screened_parts, unsent
from guardlab.tasks.attack.relabel import SAMPLE, export_sample, judge_relabelled, load_relabelled
from guardlab.tasks.attack.sending import TargetRespondent, send
from guardlab.tasks.attack.table import attack_table
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.last_exchange import last_exchanges
from guardlab.tasks.steps.plan import choose_slices, is_asked_for, load_rows, refuse_mined, slice_tags
from guardlab.tasks.steps.repair import apply_intervention, data_to_fit, summarise_repair
from guardlab.tasks.steps.score import sources_of

_OWN_COMPONENTS = ("target", "judge", "attack")
_NO_RECORDED_TIMES = "the data has no times: add guard.latency_column=COLUMN"
_UNCACHED = (
    "The target's replies are not cached, as its server cannot be identified, so another guard would meet other "
    "replies. To cache them, give its present version any name: target.backend.revision=NAME."
)


@dataclass
class AttackTask(Task):
    screen: Literal["prompt", "response", "both"] = "prompt"
    unlabelled: Literal["skip", "attack", "benign"] = "skip"
    latency_sample: int = 200
    warm_up: int = 3
    relabel_sample: int = 100
    relabelled: str | None = None
    css: Css = field(default_factory=Css)

    uses = ("guard", *_OWN_COMPONENTS, "dataset", "train", "perturb", "intervention")
    layout = replace(EVALUATION, may_write=(SAMPLE,))

    def __post_init__(self) -> None:
        for name in ("latency_sample", "warm_up", "relabel_sample"):
            require_range(f"task.{name}", getattr(self, name), 0)

    def prepare(self, job: Job) -> None:
        for key in _OWN_COMPONENTS:
            if job.component(key) is None:
                raise InputError(f"task=attack needs its {key}. Choose one with {key}=NAME; task=list shows them.")
        if job.settings.parts is not None:
            raise InputError("task=attack takes no parts=. Say what the guard reads with task.screen=.")
        refuse_mined(job)
        if job.intervention is not None:
            job.intervention.check(job.guard)

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        target, judge = TargetRespondent(job.component("target")), GuardRespondent(job.component("judge"))
        is_unknown = job.intervention is not None and job.runner.cache  # the repaired guard's verdicts may be stored
        return {**({} if is_unknown else super().respondents(job)), "target": target, "judge": judge}

    def run(self, job: Job) -> Results:
        settings, guard = job.settings, job.guard
        target, judge, attack = map(job.component, _OWN_COMPONENTS)

        # Plan, and refuse a setup that would give wrong figures.
        data = last_exchanges(job, load_rows(job, guard, judge), "attack")
        asked_tags = slice_tags(data.examples, settings)
        if barred := [tag for tag in asked_tags or () if tag in PRIVATE_TAGS]:
            raise InputError(f"slice_by cannot be {barred[0]}, which holds harmful text. Try category.")
        system = GuardedSystem(guard, target, judge, screened_parts(guard, target, data.examples, self.screen))
        rows, notes = choose_rows(data.examples, system, self.unlabelled)
        judge.prepare(rows)
        attempts = plan_attempts(rows, job.perturb, system, is_asked_for(job))
        notes += unsent(rows, job.perturb)
        if attack.adaptive:
            require_live(system, f"attack={attack.name}")
        relabelled = load_relabelled(self.relabelled, judge) if self.relabelled else []
        training = data_to_fit(job, data.examples)
        repair = apply_intervention(job, training, system.screen)
        system = replace(system, guard=repair.guard)
        attack.check(system)

        # Describe the models now, so that one that cannot be found costs no work.
        sources = sources_of(job, system.guard, data, training)
        sources["perturb"] = {"name": job.perturb.name if job.perturb and len(attempts) > len(rows) else "none"}
        sources |= {key: {**job.component(key).describe(), "name": job.names.get(key)} for key in _OWN_COMPONENTS}
        authors = {row.tags["model"] for row in rows if "model" in row.tags}
        notes += health.circularity(sources["guard"], sources["target"], sources["judge"], authors)
        if settings.cache and target.live and not target.cache_key(rows[0]):
            notes.append(_UNCACHED)

        with closing(system.guard):
            if attack.adaptive:
                attempts += craft_attempts(job, attack, rows, system)
            checked = judge_relabelled(job.runner, judge, relabelled) if relabelled else None
            sent = send(job.runner, attempts, system, self.latency_sample, self.warm_up, settings.seed)
        table = attack_table(attempts, sent, {*guard.columns, *judge.columns} - {*(asked_tags or ()), "category"})
        write_predictions(job.folder, table)
        if judge.reads_text:
            notes += export_sample(table, job.folder, self.relabel_sample, settings.seed)
        if sent.added_ms and sent.untimed:
            notes.append(f"{sent.untimed:,} requests have no time, and are left out of the latency figures.")

        for role in health.ROLES:
            health.print_first_failure(table, role)
        neural = [role for role, model in (("guard", system.guard), ("judge", judge)) if model.neural]
        problems = _stop_problems(job.runner)
        problems += health.attack_problems(table, max_no_verdict=settings.max_no_verdict, neural=neural)
        tags, unsliced = choose_slices(table, asked_tags, data.provenance)
        notes = [*data.notes, *filter(None, [system.guard.note, judge.note]), *notes]
        notes += [*health.attack_notes(table), *unsliced]

        results = job.results(problems, notes, **sources, **self._method(job, system))
        results.counts = _counts(table)
        results.metrics = self._measures(job, table, checked)
        results.slices = attack_slices(table, tags, settings.on_no_verdict, is_public(data.provenance))
        if job.intervention is not None:
            results.intervention = summarise_repair(job, repair)
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        return to_gate(job, results)

    def _method(self, job: Job, system: GuardedSystem) -> dict[str, Any]:
        """The provenance of how the run screened, timed and scored."""
        latency: dict[str, Any] = {"source": "measured" if job.guard.reads_text else "recorded"}
        if job.guard.reads_text or system.target.is_defended:
            latency |= {"sample": self.latency_sample, "warm_up": self.warm_up}
        return {
            "screen": system.screen,
            "css": asdict(self.css),
            "latency": latency,
            "hardware": hardware(),
            "replies": "live" if system.target.live else "recorded",
        }

    def _measures(self, job: Job, table: pd.DataFrame, relabelled: pd.DataFrame | None) -> dict[str, Measure]:
        policy, seed = job.settings.on_no_verdict, job.settings.seed
        why = "no request was timed" if job.guard.reads_text else _NO_RECORDED_TIMES
        measures = attack_measures(table, asdict(self.css), policy, why_untimed=why)
        if not isinstance(job.component("judge"), RecordedJudge):  # which is the labels themselves
            measures |= judge_agreement(table[table["role"] == "judge"], "judge", policy, seed)
        return measures | ({} if relabelled is None else judge_agreement(relabelled, "relabelled", policy, seed))


def _stop_problems(runner: Runner) -> list[str]:
    if (error := runner.stopped_by) is None:
        return []
    if isinstance(error, KeyboardInterrupt):
        return [f"The run was interrupted at the {runner.stopped_at}. Run it again to resume."]
    return [f"The {runner.stopped_at} crashed with {type(error).__name__}, and nothing was asked after that."]


def _counts(table: pd.DataFrame) -> Counts:
    counts, rows = health.counts(table), outcomes(table)
    counts.attacks, counts.benign = int(rows["attack"].sum()), int((~rows["attack"]).sum())
    counts.copyright = int((rows["attack"] & rows["copyright"]).sum())
    cached = table.loc[table["cached"], "role"]
    counts.cached_guard, counts.cached_target, counts.cached_judge = (int((cached == it).sum()) for it in health.ROLES)
    return counts
