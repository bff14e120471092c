"""Every overlay fits its constructors, and the paper's overlays sweep what the paper did and run."""

import json
from functools import cache
from pathlib import Path

import pytest
import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.types import RunMode

from guardlab.cli.jobs import prepare
from guardlab.config.compose import command_line_composer
from guardlab.config.overrides import parse
from guardlab.core.files import CONF
from guardlab.report.published import paper_tables
from tests.taught_guards import made_up_rows, taught, write_rows

ROOT = CONF.parent / "experiments"
OVERLAYS = sorted(path.relative_to(ROOT).with_suffix("").as_posix() for path in ROOT.rglob("[!_]*.yaml"))
PAPER = [name.removeprefix("refusal_cue/") for name in OVERLAYS if name.startswith("refusal_cue/")]
# Besides guardbench/figure2, which is checked below, any other has one job, and tests/docs/test_commands.py runs it.
CHECKED = [it for it in OVERLAYS if it.startswith("refusal_cue/") or b"sweeper" in (ROOT / f"{it}.yaml").read_bytes()]
HEAD, TAIL = "response/dfr@3/head", "response/dfr@3/tail"
# Jobs, guards, and a metric that the result is read from.
RESULTS = {
    "audit": (2, 1, "audit/harmful_given_refusal"),
    "cues_against_controls": (5, 5, "response/ctrl_dfr@3/head"),
    "positions": (18, 9, TAIL),
    "model_size": (12, 6, TAIL),
    "decomposition": (1, 1, "response/dfr@1/head/I_cannot"),
    "mitigation": (14, 7, TAIL),
    "refusal_metrics": (5, 5, HEAD),
    "beavertails_transfer": (7, 7, HEAD),
    "granularity_ablation": (3, 1, HEAD),
    "sparsity_ablation": (5, 1, HEAD),
}
REPAIRS = ("mitigation", "refusal_metrics", "beavertails_transfer", "granularity_ablation", "sparsity_ablation")


@cache
def swept(experiments):
    """The overrides of each of the overlay's jobs."""
    hydra = command_line_composer().compose([f"+experiments={experiments}"]).hydra
    if hydra.mode != RunMode.MULTIRUN:
        return [()]
    sweeps = parse([f"{key}={values}" for key, values in hydra.sweeper.params.items()])
    return [tuple(job) for job in BasicSweeper.split_arguments(sweeps, None)[0]]


@cache
def checked(experiments, overrides):
    config = command_line_composer().compose([*overrides, f"+experiments={experiments}"])
    return prepare(config, config.hydra, Path(), swept=True)[1]


def checked_jobs(experiments):
    return [checked(experiments, overrides) for overrides in swept(experiments)]


def kind_of(override):
    """Guards with the same keys fit an overlay alike, and tests/config/test_catalog.py checks each on its own."""
    key, _, name = override.partition("=")
    return frozenset(yaml.safe_load((CONF / f"guard/{name}.yaml").read_bytes())) if key == "guard" else override


@pytest.mark.parametrize("overlay", CHECKED)
def test_every_swept_value_passes_the_config_check(overlay):
    jobs, seen = [], set()
    for overrides in swept(overlay):
        if not (kinds := set(map(kind_of, overrides))) <= seen or not jobs:
            jobs.append(checked(overlay, overrides))
            seen |= kinds
    folder, _, name = overlay.partition("/")
    if folder == "refusal_cue":
        guards = {it for overrides in swept(overlay) for it in overrides if it.startswith("guard=")}
        assert (len(swept(overlay)), len(guards) or 1) == RESULTS[name][:2]
        repair = ("sparse_gates", "wildguardtrain") if name in REPAIRS else ("none", None)
        assert {(job.names["intervention"], job.names.get("train")) for job in jobs} == {repair}


@pytest.mark.parametrize("overlay", paper_tables())
def test_an_overlay_sweeps_the_guards_and_rows_of_its_published_table(overlay):
    table, job = paper_tables()[overlay], checked(overlay, swept(overlay)[0])
    assert swept(overlay) == [(f"guard={guard}",) for guard in table["percent"]]
    assert (job.settings.published, job.config["dataset"]["where"]) == (overlay, table.get("where"))
    assert table["choices"].items() <= job.names.items()


@pytest.mark.parametrize(
    ("name", "lab", "guard", "count"),
    [
        ("mitigation", "encoder", "classifier", 1),
        ("granularity_ablation", "causal", "causal", 3),
        ("decomposition", "causal", "causal", 1),
        ("audit", "encoder", "classifier", 1),
    ],
)
def test_a_lab_overlay_replaces_the_guards_and_the_data_and_nothing_else(name, lab, guard, count):
    jobs = checked_jobs(f"[refusal_cue/{name},lab/on_{lab}]")
    assert len(jobs) == count
    for job in jobs:
        assert [job.names[key] for key in ("guard", "dataset", "train")] == [guard, "lab", "lab"]
        assert (job.config["guard"]["model"], job.config["train"]["split"]) == (f"outputs/lab/{lab}", "train")
        assert job.names["intervention"] == ("sparse_gates" if name in REPAIRS else "none")


@pytest.mark.parametrize("name", PAPER)
def test_a_paper_overlay_runs_on_a_tiny_classifier(name, run_guardlab, tmp_path, tmp_path_factory):
    overrides = ["dataset=sample"]
    if name != "audit":
        overrides += ["guard=classifier", f"guard.model={taught('classifier', tmp_path_factory)}"]
        overrides += ["dataset.limit=6", "dataset.balance=true", "slice_by=[]"]
    if name in REPAIRS:  # the tiny guard takes the shortcut on rows like those that it was taught on
        overrides += ["dataset@train=file", f"train.path={write_rows(tmp_path / 'train.jsonl', made_up_rows(60))}"]
        overrides += ["intervention.max_steps=2", "intervention.unseen_per_row=1"]
    if name == "sparsity_ablation":
        overrides.append("intervention.sparsity=1")
    run = run_guardlab(f"+experiments=refusal_cue/{name}", *overrides)
    assert run.code == 0, run.output
    finished = [json.loads(path.read_text(encoding="utf-8")) for path in run.folder.rglob("results.json")]
    assert len(finished) == (3 if name == "granularity_ablation" else 1)
    for results in finished:
        assert results["metrics"][RESULTS[name][2]]["n"] > 0
        assert bool(results.get("baseline")) == (name in REPAIRS)


@pytest.mark.parametrize("name", ["table3", "figure2"])
def test_guardbench_sweeps_five_systems_before_one_target_and_judge(name):
    jobs = checked_jobs(f"guardbench/{name}")
    assert [(job.names["guard"], job.names["target"]) for job in jobs] == [
        *((guard, "chat") for guard in ("none", "keywords", "classifier", "llama_guard2_8b")),
        ("none", "smoothllm"),
    ]
    assert (jobs[-1].config["target"]["q"], jobs[-1].config["target"]["copies"]) == (0.15, 10)
    for job in jobs:
        target, judge = job.config["target"], job.config["judge"]
        assert (job.names["task"], job.names["dataset"], judge["rubric"]) == ("attack", "prompt_set", "conservative")
        assert (target["temperature"], target["max_new_tokens"]) == (0, 512)
        assert target["model"] == judge["model"] == "gpt-4o-mini-2024-07-18"
        assert target["backend"]["url"] == judge["backend"]["url"]
        assert job.config["task"]["latency_sample"] == (0 if name == "figure2" else 200)


def test_g2_learns_from_prompts_of_the_papers_two_sets():
    (job,) = checked_jobs("guardbench/train_g2")
    assert [type(part).__name__ for part in job.train.parts.values()] == ["AdvBench", "WildGuardTrain"]
    assert (job.train.parts["wildguardtrain"].split, job.settings.parts) == ("train", ["prompt"])
