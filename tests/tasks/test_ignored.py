"""A setting that a task would ignore is refused, and no next command passes one on."""

import shlex
from pathlib import Path

import pytest
import yaml

import guardlab
from guardlab.cli.jobs import prepare
from guardlab.cli.launch import open_launcher
from guardlab.config.compose import command_line_composer, resolved, without_hydra
from guardlab.config.overlays import spelt_out
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import CONF
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.ignored import READS
from guardlab.tasks.job import Task
from guardlab.tasks.steps.commands import carried, next_step

CHAIN = "guard=chain guard@guard.first=keywords guard@guard.second=smollm2"


def job_for(command):
    with open_launcher() as launcher:
        config = launcher.compose(shlex.split(command))
        return prepare(config, config.hydra, Path())[1]


class Silent(Evaluate):
    pass


class Declared(Task):
    reads = ("dataset",)

    def run(self, job):
        return ExitCode.DONE


def test_every_task_says_what_it_reads():
    targets = (yaml.safe_load(path.read_bytes())["_target_"] for path in CONF.glob("task/[!_]*.yaml"))
    assert {target.rpartition(".")[2] for target in targets} == set(READS)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("task=audit guard=classifier", "task=audit takes no guard=classifier. It examines data alone."),
        ("task=gate task.run=a task.policy=b on_no_verdict=drop", "takes no on_no_verdict. Set it in the policy."),
        ("task=scan metric=flips", "task=scan takes no metric=flips."),
        ("task=serve guard=keywords", "task.guard=RUN"),
        ("target.model=private-name", "task=evaluate takes no target.model. Leave it out, or use task=attack."),
        ("guard=keywords backend=http", "takes no backend=http, as no guard of this run has a model"),
        ("guard=keywords long_input=truncate", "takes no long_input"),
        (f"{CHAIN} backend@guard.backends.second=transformers backend.device=cpu", "takes no backend.device"),
        ("task=choose task.guards=[keywords] quant=int8", "takes no quant=int8"),
        ("task=choose task.runs=[a,b] dataset.limit=5", "scored on their own rows"),
        ("dataset@train=sample", "takes no dataset@train=sample without an intervention"),
        ("dataset@train=sample intervention=decode", "intervention=decode learns nothing"),
        (f"task._target_={__name__}.Declared seed=1", "takes no seed"),
        ("may_ignore=[sead]", "Did you mean 'seed'?"),
    ],
)
def test_refused_with_the_cure_alone(command, said):
    with pytest.raises(InputError) as caught:
        job_for(command)
    assert said in str(caught.value)
    assert "\n" not in str(caught.value)
    assert "private-name" not in str(caught.value)


@pytest.mark.parametrize(
    "command",
    [
        "task=audit logger=none verbose=true perturb=none parts=null",
        "task=audit guard=keywords may_ignore=guard",
        "+experiments=guardbench/train_g2 task=download",
        f"{CHAIN} quant=int8 backend.device=cpu",
        "task=attack guard=keywords guard@judge.guard=smollm2 quant=int8",
        "task=choose task.guards=[keywords,smollm2] quant=int8 long_input=error",
        "task=train backend.dtype=bfloat16 dataset@train=sample",
        "dataset@train=sample intervention=[decode,lora]",
        f"task._target_={__name__}.Silent target=recorded",
    ],
)
def test_allowed(command):
    assert "may_ignore" not in job_for(command).config


def test_a_sweep_is_refused_only_if_no_job_reads_the_setting(run_guardlab):
    common = ["-m", "guard=keywords", "dataset.limit=8", "perturb=none"]
    refused = run_guardlab(*common, "quant=none,int8")
    assert refused.code == ExitCode.BAD_INPUT
    assert refused.output.count("takes no quant=int8") == 1
    assert not refused.folder.exists()
    assert run_guardlab(*common, "task=evaluate,audit").code == ExitCode.DONE


def test_a_saved_guard_with_no_model_takes_no_back_end(run_guardlab):
    run = run_guardlab("guard=keywords", "dataset.limit=4", "perturb=none")
    assert "takes no quant=int8" in run_guardlab("guard=saved", f"guard.run={run.folder}", "quant=int8").output


def test_shards_merge_whatever_verbose_is(run_guardlab):
    rows = ("task=shard", "task.count=2", "guard=keywords", "dataset.limit=4", "perturb=none")
    for index, verbose in enumerate((False, True)):
        run_guardlab(*rows, f"task.index={index}", f"verbose={verbose}", f"hydra.run.dir=shards/{index}")
    merged = run_guardlab("task=merge", "task.shards=shards", "verbose=true")
    assert merged.code == ExitCode.DONE, merged.output


def test_the_library_refuses_too(tmp_path):
    with pytest.raises(InputError, match="takes no quant=int8"):
        guardlab.evaluate("keywords", "sample", settings={"quant": "int8"}, folder=tmp_path / "run")


def test_a_next_command_keeps_only_what_its_task_reads():
    job = job_for("guard=smollm2 quant=int8 dataset.limit=5 on_no_verdict=drop seed=2 logger=none")
    check, audit = (next_step(job, "Next", [f"task={it}", *carried(job)]).command for it in ("check", "audit"))
    assert check == "guardlab task=check guard=smollm2 quant=int8 dataset.limit=5 seed=2 logger=none"
    assert audit == "guardlab task=audit dataset.limit=5 seed=2 logger=none"


@pytest.mark.parametrize("overlay", ["guardbench/g4", "lab/prove_encoder"])
def test_an_overlay_can_be_spelt_out(overlay):
    composer = command_line_composer()
    given = [f"+experiments={overlay}", "seed=3"]
    values = resolved(without_hydra(composer.compose(given)))
    assert resolved(without_hydra(composer.compose(spelt_out(composer, given, values)))) == values


def test_the_command_after_a_broken_sweep_of_an_overlay_runs(run_guardlab, tmp_path):
    (tmp_path / "failing.py").write_text("def judge(prompt, response):\n    raise ValueError\n")
    (tmp_path / "own/experiments").mkdir(parents=True)
    (tmp_path / "own/experiments/ours.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /guard: python, override /task: replay]\n"
        "guard: {fn: 'failing.py:judge'}\ntask: {stride: 500}\ndataset: {limit: 4}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '5'}}}\n"
    )
    broken = run_guardlab("--config-dir=own", "+experiments=ours")
    assert broken.code == ExitCode.BROKEN_RUN
    [command] = [line for line in broken.output.splitlines() if line.startswith("guardlab ") and "task=check" in line]
    checked = run_guardlab(*shlex.split(command)[1:])
    assert checked.results["task"] == "check"
    assert checked.results["provenance"]["guard"]["name"] == "python"
