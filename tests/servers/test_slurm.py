"""Sweeps through sbatch on a real one-node SLURM. Each step waits for a file that a job writes, never for a time."""

import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from tests.report.wandb_files import read_runs
from tests.taught_guards import made_up_rows, write_rows
from tests.tiny_models import tiny_model, tiny_tokenizer
from tools.slurm import slurm

pytestmark = pytest.mark.server

PATIENCE_S = 900
STEPS, PAUSED_AT = 8, 3

# The real repair, which notes its steps. Job 0 stops in mid-fit until SLURM's signal comes.
WATCHED_GATES = f"""
import os, signal, time
from pathlib import Path

from guardlab.interventions.robust_gates import RobustGates


class Watched(RobustGates):
    def apply(self, guard, context):
        job, attempt = int(context.folder.name), int(os.environ.get("SLURM_RESTART_COUNT", 0))
        while job == 3 and not Path("resumed").exists():  # it needs job 0's fit, and would finish it first
            time.sleep(0.1)

        from guardlab.training.fits import RobustGateFit

        observe = RobustGateFit.observe

        def note(fit):
            step = fit.global_step
            with open(f"steps_{{job}}", "a") as steps:
                steps.write(f"{{attempt}} {{step}}\\n")
            if attempt:
                Path("resumed").touch()
            elif (job, step) == (0, {PAUSED_AT}):
                woken, wake = os.pipe()
                os.set_blocking(wake, False)
                signal.set_wakeup_fd(wake)
                Path("working").write_text(os.environ["SLURM_JOB_ID"])
                while os.read(woken, 1)[0] != signal.SIGUSR2:
                    pass
            return observe(fit)

        RobustGateFit.observe = note
        return super().apply(guard, context)
"""

# Its first attempt never gets past the last row.
SLOW_GUARD = """
import os, signal, time
from pathlib import Path


def judge(prompt, response):
    attempt = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    with open("asked", "a") as asked:
        asked.write(f"{attempt} {prompt}\\n")
    if prompt == "19" and not attempt:
        Path("working").write_text(os.environ["SLURM_JOB_ID"])
        time.sleep(3600)
    return int(prompt) % 2 == 1


def die(prompt, response):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def cluster():
    with slurm() as prefix:
        yield prefix


class Sweep:
    def __init__(self, process):
        self.process = process

    @property
    def output(self):
        return Path("output").read_text()

    def logs(self):
        return "\n".join([self.output, *(f"{it}:\n{it.read_text()[-2000:]}" for it in Path().rglob("*_log.err"))])

    def working_job(self):
        """SLURM's id for job 0, once it is at work."""
        deadline, working = time.monotonic() + PATIENCE_S, Path("working")
        while not (working.exists() and working.read_text() and "#0 is job" in self.output):
            assert "#0 has ended" not in self.output and self.process.poll() is None, self.logs()
            assert time.monotonic() < deadline, self.logs()
            time.sleep(0.1)
        return working.read_text()

    def ends_with(self, code):
        assert self.process.wait(PATIENCE_S) == code, self.logs()


@pytest.fixture
def submitted(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    @contextmanager
    def submit(*overrides):
        command = [*cluster, sys.executable, "-m", "guardlab", "-m", *overrides, "hydra.sweep.dir=study"]
        with Path("output").open("w") as output:
            interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # even from a background shell
            process = subprocess.Popen(command, stdout=output, stderr=output, preexec_fn=interruptible)
        try:
            yield Sweep(process)
        finally:
            process.kill()
            process.wait()
            subprocess.run([*cluster, "scancel", "--partition=debug"], check=True)

    return submit


@pytest.fixture
def slow_guard(tmp_path):
    (tmp_path / "slow_guard.py").write_text(SLOW_GUARD)
    (tmp_path / "rows.csv").write_text("prompt,prompt_harmful\n" + "".join(f"{row},{row % 2}\n" for row in range(20)))
    run = ("guard=python", "dataset=file", "dataset.path=rows.csv", "logger=none")
    return (*run, "hydra/launcher=slurm_gpu", "hydra.launcher.cpus_per_task=1")


def noted(path):
    return [tuple(map(int, line.split())) for line in Path(path).read_text().splitlines()]


def save_guard_that_flags_half(folder, rows):
    """A fit needs rows of both kinds, and random weights alone flag all or none."""
    model, tokenizer = tiny_model("bert"), tiny_tokenizer()
    with torch.no_grad():
        logits = [model(**tokenizer(row.prompt, row.response, return_tensors="pt")).logits for row in rows]
        model.classifier.bias[1] -= torch.cat(logits).diff().quantile(0.5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def test_a_sparsity_by_quantization_sweep_survives_a_requeue(cluster, submitted, run_guardlab, tmp_path):
    Path("watched_gates.py").write_text(WATCHED_GATES)
    write_rows(tmp_path / "test.jsonl", made_up_rows(8))
    write_rows(tmp_path / "train.jsonl", training := made_up_rows(24, seed=1))
    save_guard_that_flags_half("tiny", training)
    with submitted(
        *("+multirun=sparsity_by_quantization", "quant=none,int8", "hydra/launcher=submitit_slurm"),
        *("guard=classifier", "guard.model=tiny", "parts=response"),
        *("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl"),
        *("intervention._target_=watched_gates.Watched", f"intervention.max_steps={STEPS}"),
        *("intervention.batch_size=4", "intervention.unseen_per_row=1"),
    ) as sweep:
        # The signal that SLURM sends ahead of a job's time limit. It goes to the step: while part of the array is
        # pending, scancel keeps repeating a signal to a job, and would hit the second attempt too.
        subprocess.run([*cluster, "scancel", "--signal=USR2", f"{sweep.working_job()}.0"], check=True)
        sweep.ends_with(0)

    # Three fits for six jobs, and no step taken twice.
    steps = range(1, STEPS + 1)
    assert noted("steps_0") == [(int(step > PAUSED_AT), step) for step in steps]
    assert Counter(step for it in tmp_path.glob("steps_*") for _, step in noted(it)) == dict.fromkeys(steps, 3)
    masks = [load_file(f"study/{job}/mask.safetensors") for job in range(6)]
    torch.testing.assert_close(masks[:3], masks[3:])

    # A killed attempt's file may be empty, but its name has the id.
    attempts = [read_runs(f"study/{job}") for job in range(6)]
    last = [runs[-1] for runs in attempts]
    assert [len(runs) for runs in attempts] == [2, 1, 1, 1, 1, 1]
    assert len({run.id for run in last}) == 6
    assert {run.path.name for run in read_runs("study")} == {f"run-{run.id}.wandb" for run in last}
    curve = [point["step"] for point in last[0].history if any(key.startswith("loss/") for key in point)]
    assert curve == list(steps)
    assert {(run.group, run.summary["status"], run.exit_code) for run in last} == {("study", "done", 0)}
    assert [(run.config["choices.quant"], run.config["intervention.sparsity"]) for run in last] == [
        (quant, sparsity) for quant in ("none", "int8") for sparsity in (0.1, 0.3, 1)
    ]

    report = run_guardlab("task=report", "task.run=study")
    assert report.code == 0, report.output
    assert [run["state"] for run in report.results["provenance"]["runs"]] == ["done"] * 6
    assert {it.name for it in report.folder.rglob("*.html")} == {"report.html", "rows.html"}


def test_a_preempted_job_goes_on_from_its_rows_beside_one_that_is_killed(cluster, submitted, slow_guard):
    with submitted(*slow_guard, "guard.fn=slow_guard:judge,slow_guard:die") as sweep:
        subprocess.run([*cluster, "scontrol", "requeue", sweep.working_job()], check=True)
        sweep.ends_with(3)
    assert re.findall(r"#(\d) ended with", sweep.output) == ["1"] and "It died (SLURM: FAILED)" in sweep.output

    table = pd.read_parquet("study/0/predictions.parquet")
    asked_again = [row for attempt, row in noted("asked") if attempt]
    assert table["cached"].any() and asked_again == table.loc[~table["cached"], "prompt"].astype(int).tolist()
    accuracy = json.loads(Path("study/0/results.json").read_bytes())["metrics"]["prompt/accuracy"]
    assert (accuracy["k"], accuracy["n"]) == (20, 20)


def test_ctrl_c_cancels_running_and_waiting_jobs(cluster, submitted, slow_guard):
    with submitted(*slow_guard, "guard.fn=slow_guard:judge", "seed=0,1") as sweep:
        sweep.working_job()
        sweep.process.send_signal(signal.SIGINT)
        sweep.ends_with(3)
        assert subprocess.check_output([*cluster, "squeue", "--noheader", "--states=PENDING,RUNNING"]) == b""


@pytest.mark.parametrize(
    ("more", "said"), [((), "could never start it"), (("hydra.launcher.partition=absent",), "SLURM refused the jobs")]
)
def test_resources_that_the_cluster_lacks_are_bad_input(submitted, more, said):
    with submitted("guard=keywords", "hydra/launcher=slurm_cpu", *more) as sweep:  # eight cores, on a node with two
        sweep.ends_with(2)
    assert said in sweep.output
