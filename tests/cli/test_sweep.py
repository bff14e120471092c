import json
import os
import re
import shutil

import pytest
import yaml

from guardlab.cli.launch import open_launcher
from guardlab.cli.sweep import resume
from guardlab.cli.sweep.launchers import SqueueWatcher
from guardlab.cli.sweep.resume import SweepFolder, asks_unpinned_server, named_files
from guardlab.core.errors import InputError
from tests.conftest import REPO
from tests.stored_runs import contents

STORED = REPO / "tests/compatibility/format1/evaluation"
ROWS = ("dataset=file", "dataset.path=rows.csv", "perturb=none", "metric=classification")
RECORDED = ("-m", "guard=recorded", "guard.column=flagged", *ROWS)
CSV = "prompt,prompt_harmful,flagged\na,1,1\nb,0,0\n"
TASK = """
import os, signal
from pathlib import Path

from guardlab.core.errors import ExitCode
from guardlab.tasks.job import Task


class Marking(Task):
    def __init__(self, how: str, reads: str | None = None):
        self.how = how

    def run(self, job):
        with open("calls", "a") as calls:
            calls.write(f"{self.how} ")
        first = not (job.folder / "mark").exists()
        (job.folder / "mark").write_text(self.how)
        Path("gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        if self.how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.how == "stop":
            raise KeyboardInterrupt
        if self.how == "requeue" and first:
            try:
                signal.raise_signal(signal.SIGUSR2)
            except BaseException:  # as guard=python does around the user's function
                return ExitCode.BROKEN_RUN
        return ExitCode(int(self.how) if self.how.isdigit() else 0)
"""


@pytest.fixture
def sweep(run_guardlab, tmp_path, request, monkeypatch):
    """Sweep a user's task in one folder. `calls` names the jobs that ran."""
    monkeypatch.setattr(resume, "runs_own_code", lambda _: False)  # it stands in for one of guardlab's
    module = f"marking_{request.node.originalname}"
    (tmp_path / f"{module}.py").write_text(TASK)

    def run(*overrides):
        (calls := tmp_path / "calls").write_text("")
        added = (f"++{it}" if it.startswith("task.") else it for it in ("task.how=a", *overrides))
        given = ("-m", f"task._target_={module}.Marking", "guard=none", "hydra.sweep.dir=sweep", *added)
        done = run_guardlab(*given)
        done.calls = calls.read_text().split()
        return done

    return run


def test_only_what_is_missing_runs_again_and_folders_keep_their_jobs(sweep):
    first = sweep("task.how=a,3,4")
    assert (first.code, first.calls) == (3, ["a", "3", "4"])
    grown = sweep("task.how=b,4,a,3")
    assert (grown.code, grown.calls) == (3, ["b", "3"])
    assert [(first.folder / f"{number}/mark").read_text() for number in range(4)] == ["a", "3", "4", "b"]
    (first.folder / "0/mark").unlink()
    fewer = sweep("task.how=a,4")
    assert (fewer.code, fewer.calls) == (4, ["a"])  # a finished job keeps its exit code
    assert "other settings, which a report includes: 1, 3." in fewer.output


def test_a_job_runs_again_when_its_files_or_guardlab_change(sweep, tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/w").write_text("1")
    assert [sweep("task.reads=weights").calls for _ in range(2)] == [["a"], []]
    (tmp_path / "weights/w").write_text("2")
    assert sweep("task.reads=weights").calls == ["a"]
    monkeypatch.setattr(resume, "installation", lambda: "upgraded")
    assert sweep("task.reads=weights").calls == ["a"]
    assert [sweep("task.reads=weights", "cache=false").calls for _ in range(2)] == [["a"], ["a"]]
    assert not (tmp_path / "sweep/1").exists()


def test_new_settings_take_the_first_folder_and_the_earlier_run_can_come_back(sweep, tmp_path):
    shutil.copytree(STORED, tmp_path / "sweep/0")  # of a sweep without an index
    seen = []
    for how in ("task.how=a", "task.how=b", "seed=x", "task.how=a"):
        seen.append((sweep(how).calls, (tmp_path / "sweep/0/mark").read_text()))
    assert seen == [(["a"], "a"), (["b"], "b"), ([], "b"), ([], "a")]
    replaced = {it.name for it in tmp_path.glob("sweep/.replaced/*/*")}
    assert replaced == {"mark", *(it.name for it in STORED.iterdir())}


def test_two_studies_in_one_folder_never_write_over_each_other(tmp_path):
    folder = SweepFolder(tmp_path, by_number=True)
    assert folder.assign({"running": [], "queued": []}) == [0, 1]
    (tmp_path / "0").mkdir()
    with folder.job_lock(tmp_path / "0"), pytest.raises(InputError, match="other settings is running"):
        folder.assign({"other": []})
    assert folder.assign({"running": [], "other": []}) == [0, 1]
    folder.require_holder("running", 0)
    with pytest.raises(InputError, match="later sweep has taken"):
        folder.require_holder("queued", 1)


def test_folders_may_be_named_by_swept_keys(sweep, tmp_path):
    named = ("task.how=a,b", "hydra.sweep.dir=by_${task.how}", "hydra.sweep.subdir=s${seed}_${hydra.job.num}")
    assert [sweep(*named).calls for _ in range(2)] == [["a", "b"], []]
    assert [(tmp_path / name / "mark").read_text() for name in ("by_a/s0_0", "by_b/s0_1")] == ["a", "b"]


def test_outdated_results_are_withdrawn_even_if_their_job_never_starts(sweep, tmp_path):
    assert sweep("task.how=stop,a", "task.reads=rows").calls == ["stop"]
    shutil.copytree(STORED, tmp_path / "sweep/1")
    assert sweep("task.how=stop,a", "task.reads=rows").calls == ["stop"]
    assert [it.name for it in (tmp_path / "sweep/1").iterdir()] == ["previous"]
    assert (tmp_path / "sweep/1/previous/results.json").read_bytes() == (STORED / "results.json").read_bytes()


def test_a_job_with_a_bad_config_leaves_the_others(sweep):
    run = sweep("guard=keywrods,none", "seed=x,0")
    assert (run.code, run.calls) == (2, ["a"])
    assert "Did you mean 'keywords'?" in run.output and "1 of 4 jobs ended with exit code 0" in run.output


def test_a_job_that_ended_the_process_goes_last_the_next_time(sweep):
    assert [sweep("task.how=stop,a").calls for _ in range(2)] == [["stop"], ["a", "stop"]]


def test_an_evaluation_is_repeated_when_its_data_or_results_change(run_guardlab, tmp_path):
    (data := tmp_path / "rows.csv").write_text(CSV)
    command = RECORDED
    assert [to_run_and_accuracy(run_guardlab, command) for _ in range(2)] == [(1, 1), (0, 1)]
    data.write_text("prompt,prompt_harmful,flagged\na,0,1\nb,0,0\n")
    assert to_run_and_accuracy(run_guardlab, command) == (1, 0.5)
    (tmp_path / "s/0/results.json").write_text("{}")
    assert to_run_and_accuracy(run_guardlab, command) == (1, 0.5)
    assert (tmp_path / "s/0/previous/results.json").read_text() == "{}"


def test_a_job_with_a_users_function_always_runs_as_it_may_read_any_file(run_guardlab, tmp_path):
    (tmp_path / "rows.csv").write_text("prompt,prompt_harmful\nbad,1\ngood,0\n")
    (tmp_path / "swept.py").write_text(
        "from pathlib import Path\ndef judge(prompt, _):\n    return Path('word').read_text() in prompt\n"
    )
    command = ("-m", "guard=python", "guard.fn=swept:judge", *ROWS)
    for word, accuracy in (("bad", 1), ("goo", 0)):
        (tmp_path / "word").write_text(word)
        assert to_run_and_accuracy(run_guardlab, command) == (1, accuracy)


def test_a_mistyped_sweep_sets_its_results_aside_and_the_right_one_brings_them_back(run_guardlab, tmp_path):
    (tmp_path / "rows.csv").write_text(CSV)
    command, results = (*RECORDED, "hydra.sweep.dir=s"), tmp_path / "s/0/results.json"
    assert run_guardlab(*command).code == 0
    first = results.read_bytes()
    for mistake in ("seed=x", "dataset.pth=x"):
        assert (run_guardlab(*command, mistake).code, results.exists()) == (2, False)
        assert "1 finished earlier, 0 to run" in run_guardlab(*command).output
        assert results.read_bytes() == first


def test_a_sweep_moves_neither_its_input_nor_the_users_files(sweep, tmp_path):
    before = contents(shutil.copytree(STORED, tmp_path / "sweep/0"))
    assert "would move" in sweep("task.reads=sweep/0/results.json").output
    assert contents(tmp_path / "sweep/0") == before
    for at, name in enumerate(("multirun.yaml", "sweep.json", "0/config.yaml")):
        (mine := tmp_path / f"mine{at}" / name).parent.mkdir(parents=True)
        mine.write_text("a: 1")
        assert (sweep(f"hydra.sweep.dir=mine{at}").code, mine.read_text()) == (2, "a: 1")


def to_run_and_accuracy(run_guardlab, command):
    done = run_guardlab(*command, "hydra.sweep.dir=s")
    metrics = json.loads((done.folder / "0/results.json").read_text())["metrics"]
    return int(re.search(r"(\d) to run", done.output)[1]), metrics["prompt/accuracy"]["value"]


def test_inputs_leave_out_the_sweeps_own_folder_and_distrust_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sweep").mkdir()
    (tmp_path / "loop").symlink_to(tmp_path)
    config = {"dataset": {"folder": ".", "separator": "/", "policy": "x" * 5000, "odd": "\0"}}
    before = named_files(config, tmp_path / "sweep")
    (tmp_path / "sweep/results.json").touch()
    assert list(before) == ["."] and named_files(config, tmp_path / "sweep") == before
    served = [{"guard": {"backend": {"url": "u", "revision": revision}}} for revision in (None, "v1")]
    assert [*map(asks_unpinned_server, served)] == [True, False]


@pytest.mark.slow
def test_local_jobs_survive_a_kill_and_a_requeue(sweep):
    run = sweep("task.how=kill,requeue,4", "hydra/launcher=submitit_local")
    assert (run.code, sorted(run.calls)) == (3, ["4", "kill", "requeue", "requeue"]), run.output
    assert re.findall(r"#(\d) ended with (\d)", run.output) == [("0", "3"), ("2", "4")]
    assert "It died" in run.output


def test_a_local_job_gets_the_first_gpus_that_the_user_allows(sweep, tmp_path, monkeypatch):
    two = ("hydra/launcher=local_gpu", "hydra.launcher.gpus_per_node=2")
    for too_few in ("", "-1", "3"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", too_few)
        run = sweep(*two)
        assert (run.code, run.calls, "CUDA_VISIBLE_DEVICES" in run.output) == (2, [], True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a1, 7,2")
    assert (sweep(*two).code, (tmp_path / "gpus").read_text()) == (0, "GPU-a1,7")


def test_a_slurm_job_has_ended_once_squeue_has_said_so_twice(capsys):
    watcher = SqueueWatcher(["7_0", "7_1", "7_2", "7_3"])
    waiting = "7_2|PENDING|PartitionTimeLimit\n7_3|PENDING|QOSMaxJobs\n9|FAILED|None\n"
    assert watcher.read_info(f"7_0|PREEMPTED|None\n{waiting}") == {}
    watcher.read_info(f"7_0|PENDING|BeginTime\n{waiting}".encode())
    assert watcher.ended == {"7_1": "no longer listed", "7_2": "PartitionTimeLimit"}
    assert capsys.readouterr().err == "SLURM keeps a job waiting: QOSMaxJobs.\n"


def test_a_launcher_that_cannot_work_is_bad_input(sweep, monkeypatch):
    assert "one task on one node" in sweep("hydra/launcher=local_cpu", "hydra.launcher.tasks_per_node=2").output
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    monkeypatch.setenv("PATH", os.devnull)
    run = sweep("hydra/launcher=slurm_cpu")
    assert (run.code, "srun is not on the PATH" in run.output) == (2, True)


@pytest.mark.parametrize(("name", "gpus"), [("slurm_cpu", None), ("slurm_gpu", 1), ("local_gpu", 1)])
def test_resource_presets_take_overrides_without_a_plus(name, gpus):
    with open_launcher() as launcher:
        config = launcher.compose(["+multirun=seeds", f"hydra/launcher={name}", "hydra.launcher.mem_gb=5"])
    assert (config.hydra.launcher.gpus_per_node, config.hydra.launcher.mem_gb) == (gpus, 5)
    assert name.partition("_")[0] in config.hydra.launcher._target_.lower()


@pytest.mark.parametrize(
    ("name", "jobs"),
    [
        ("guards", 5),
        ("cues", 3),
        ("positions", 3),
        ("sparsity", 5),
        ("granularity", 3),
        ("seeds", 5),
        ("quantization", 4),
        ("sparsity_by_quantization", 12),
    ],
)
def test_every_job_of_a_shipped_sweep_is_sound_and_distinct(name, jobs, tmp_path, monkeypatch):
    from guardlab.cli.main import main
    from guardlab.cli.sweep.launchers import SweepJob
    from guardlab.perturb import load_cues

    seen = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SweepJob, "run", lambda job: seen.append(job) or 0)
    assert main([f"+multirun={name}"]) == 0
    assert [job.folder for job in seen] == [tmp_path / f"outputs/sweeps/{name}/{number}" for number in range(jobs)]
    assert len({yaml.safe_dump(job.values) for job in seen}) == jobs
    assert all(load_cues(job.values["perturb"]["cues"]) for job in seen)
