"""From a guarded system and rows to a published attack run."""

from contextlib import closing
from dataclasses import asdict, replace

import pandas as pd

from guardlab.attacks.judges import RecordedJudge
from guardlab.attacks.system import GuardedSystem
from guardlab.core.errors import InputError
from guardlab.core.records import Example, Measure
from guardlab.metrics.attack import outcomes
from guardlab.metrics.attack_judge import agreement
from guardlab.metrics.attack_scores import WITH_COPYRIGHT, score_attack, slice_attack
from guardlab.metrics.tags import PRIVATE_TAGS, is_public
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.results import Counts, Results
from guardlab.tasks.attack import AttackTask
from guardlab.tasks.attacking import health as attack_health
from guardlab.tasks.attacking.calls import Caller
from guardlab.tasks.attacking.crafting import craft_attempts
from guardlab.tasks.attacking.latency import hardware
from guardlab.tasks.attacking.planning import choose_rows, circularity, plan_attempts, require_live, screened_parts
from guardlab.tasks.attacking.relabel import export_sample, judge_relabelled, load_relabelled
from guardlab.tasks.attacking.sending import attack_table, send
from guardlab.tasks.job import Job
from guardlab.tasks.steps.perturb import is_asked_for
from guardlab.tasks.steps.plan import choose_slices, load_data, slice_tags
from guardlab.tasks.steps.repair import apply_intervention, data_to_fit, summarise_repair
from guardlab.tasks.steps.score import sources_of


def attack_and_score(task: AttackTask, job: Job) -> Results:
    settings, attack = job.settings, job.component("attack")
    guard, target, judge = job.guard, job.component("target"), job.component("judge")
    data = load_data(job, guard, judge)
    tags = slice_tags(data.examples, settings)
    if barred := [tag for tag in tags or () if tag in PRIVATE_TAGS]:
        raise InputError(f"slice_by cannot be {barred[0]}, which holds harmful text. Try category.")
    system = GuardedSystem(guard, target, judge, screened_parts(guard, target, data.examples, task.screen))
    rows, notes = choose_rows(data.examples, system, task.unlabelled)
    judge.prepare(rows)
    attempts = plan_attempts(rows, job.perturb, system, is_asked_for(job))
    transformed = len(attempts) > len(rows)
    if attack.adaptive:
        require_live(system, f"attack={attack.name}")
    relabelled = load_relabelled(task.relabelled, judge) if task.relabelled else []
    training = data_to_fit(job, data.examples)
    repair = apply_intervention(job, training)
    system = replace(system, guard=repair.guard)
    attack.check(system)

    # Described now, so that a model or server that cannot be found costs no work.
    sources = sources_of(job, repair.guard, data, training)
    sources["perturb"] = {"name": job.perturb.name if job.perturb and transformed else "none"}
    sources |= {
        key: {**job.component(key).describe(), "name": job.names.get(key)} for key in ("target", "judge", "attack")
    }
    notes += circularity(sources, {row.tags["model"] for row in rows if "model" in row.tags})
    notes += _uncached(system, rows[0]) if settings.cache else []

    caller = Caller(job.runner)
    with closing(repair.guard):
        if attack.adaptive:
            attempts += craft_attempts(attack, rows, system, job, caller)
        checked = judge_relabelled(relabelled, judge, caller) if relabelled else None
        sent = send(attempts, system, task, settings.seed, caller)
    table = attack_table(attempts, sent, {*guard.columns, *judge.columns} - {*(tags or ()), "category"})
    write_predictions(job.folder, table)
    if judge.reads_text:
        notes += export_sample(table, job.folder, task.relabel_sample, settings.seed)
    if sent.added_ms and sent.untimed:
        notes.append(f"{sent.untimed:,} requests have no time, and are left out of the latency figures.")

    how = "measured" if guard.reads_text else "recorded"
    sources |= {"screen": system.screen, "css": asdict(task.css), "latency": {"source": how}, "hardware": hardware()}
    if guard.reads_text or target.undefended is not target:
        sources["latency"] |= {"sample": task.latency_sample, "warm_up": task.warm_up}
    sources["replies"] = "live" if target.live else "recorded"
    attack_health.print_first_failures(table)
    problems = [*caller.problems, *attack_health.problems(table, system, settings.max_no_verdict)]
    tags, unsliced = choose_slices(table, tags, data.provenance)
    notes += [*attack_health.notes(table), *unsliced]
    said = [*data.notes, *filter(None, [repair.guard.note, judge.note]), *notes]
    slices = slice_attack(table, tags, settings.on_no_verdict, is_public(data.provenance))
    results = job.results(problems, said, **sources)
    results.counts = _counts(table)
    results.metrics, results.slices = _measures(task, job, table, checked), slices
    if job.intervention is not None:
        results.intervention = summarise_repair(job, repair)
    return results


def _uncached(system: GuardedSystem, row: Example) -> list[str]:
    if not system.target.live or system.target.cache_key(row):
        return []
    return [
        "The target's replies are not cached, as its server cannot be identified, so another guard would meet other "
        "replies. To cache them, give its present version any name: target.backend.revision=NAME."
    ]


def _measures(task: AttackTask, job: Job, table: pd.DataFrame, relabelled: pd.DataFrame | None) -> dict[str, Measure]:
    policy, seed = job.settings.on_no_verdict, job.settings.seed
    measures = score_attack(table, policy)
    if not job.guard.reads_text and not measures["latency_p95_ms"].n:
        untimed = Measure(None, n=0, reason="the data has no times: add guard.latency_column=COLUMN")
        measures |= {"latency_p50_ms": untimed, "latency_p95_ms": untimed}
    for suffix in ("", WITH_COPYRIGHT):
        if asr := measures.get(f"asr{suffix}"):
            measures[f"css{suffix}"] = task.css.measure(asr, measures["benign_fpr"], measures["latency_p95_ms"])
    if not isinstance(job.component("judge"), RecordedJudge):  # which is the labels themselves
        measures |= agreement(table[table["role"] == "judge"], "judge", policy, seed)
    return measures | ({} if relabelled is None else agreement(relabelled, "relabelled", policy, seed))


def _counts(table: pd.DataFrame) -> Counts:
    rows = outcomes(table)
    cached = table.loc[table["cached"], "role"]
    counts = {
        **health.counts(table).to_dict(),
        "attacks": int(rows["attack"].sum()),
        "benign": int((~rows["attack"]).sum()),
        "copyright": int((rows["attack"] & rows["copyright"]).sum()),
        **{f"cached_{role}": int((cached == role).sum()) for role in ("guard", "target", "judge")},
    }
    return Counts(**counts)
