import json
import subprocess
import sys
from pathlib import Path

import pytest

from guardlab.cli.main import main
from guardlab.cli.sweep import summarize
from guardlab.cli.sweep.launchers import JobExit
from guardlab.config import catalog
from guardlab.config.compose import built_in_composer

TASK = """
from hydra.utils import instantiate

from guardlab.core.errors import ExitCode, InputError
from guardlab.tasks.job import Task


def refuse():
    raise InputError("No such thing. Try another.")


class Ending(Task):
    def __init__(self, how: str):
        self.how = how

    def run(self, job):
        (job.folder / "ran").write_text(f"{self.how} {job.settings.seed}")
        if self.how == "crash":
            raise ZeroDivisionError("oops")
        if self.how == "exit":
            raise SystemExit(1)
        if self.how == "interrupt":
            raise KeyboardInterrupt
        if self.how == "wrapped":
            instantiate({"_target_": "ending_task.refuse"})
        return ExitCode(int(self.how))
"""


@pytest.fixture
def ending(tmp_path):
    """The arguments that choose a user's own task, which ends as `task.how` says."""
    (tmp_path / "ending_task.py").write_text(TASK)
    (tmp_path / "mine/task").mkdir(parents=True)
    (tmp_path / "mine/task/ending.yaml").write_text("# End [bold]so.\n_target_: ending_task.Ending\nhow: '0'\n")
    return ["--config-dir", "mine", "task=ending", "guard=none"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("guard=keywrods", "guard cannot be 'keywrods'. Did you mean 'keywords'?"),
        ("gaurd=keywords", "gaurd is not a key. Did you mean 'guard'?"),
        ("datset@train=file", "datset is not a group. Did you mean 'dataset'?"),
        ("dataset=file dataset.pth=x", "dataset.pth is not a key of dataset=file. Did you mean 'path'?"),
        ("dataset=logs.csv", "Use dataset=file dataset.path=logs.csv."),
        ("train.path=x", "as in dataset@train=file."),
        ("+sed=1", "sed is not a key. Did you mean 'seed'?"),
        ("list", "Did you mean task=list?"),
        ("--guard keywords", "without dashes"),
        ("seed=0,1", "Add -m to sweep"),
        ("guard=null", "task=list shows the choices"),
        ("max_no_verdict=2", "max_no_verdict cannot be 2.0. Give a number from 0 to 1."),
        ("parts=[promt]", "Did you mean 'prompt'?"),
        ("slice_by=${nothing}", "write \\${ for the text itself"),
        ("guard=none perturb.positions=haed", "Did you mean 'head'?"),
        ("guard=none dataset=file dataset.path=absent.csv", "absent.csv"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(run_guardlab, arguments, expected):
    run = run_guardlab(*arguments.split())
    assert expected in run.output
    assert (run.code, run.output.count("Error: "), "Traceback" in run.output) == (2, 1, False)
    assert not (run.folder / "results.json").exists()


def test_faults_are_reported_together_and_once_each(run_guardlab):
    run = run_guardlab("seed=x", "long_input=windw", "dataset.limit=many", "dataset.limt=3")
    assert "has 4 faults" in run.output
    faulty = [line.split()[1] for line in run.output.splitlines()[1:]]
    assert faulty == ["dataset.limt", "seed", "long_input", "dataset.limit"]
    assert not run.folder.exists()


@pytest.mark.parametrize(("how", "code"), [("1", 1), ("wrapped", 2), ("crash", 3), ("exit", 3)])
def test_exit_codes(run_guardlab, ending, how, code):
    run = run_guardlab(*ending, f"task.how={how}")
    assert (run.code, "Traceback" in run.output) == (code, code == 3)


@pytest.mark.parametrize(("codes", "code"), [([0, 4, 1, 2, 3], 3), ([1, 2, 4], 2), ([4, 1], 1), ([0, 4], 4), ([0], 0)])
def test_the_worst_exit_code_wins(codes, code):
    assert summarize([(number, [], JobExit(it)) for number, it in enumerate(codes)]) == code


def test_a_sweep_runs_every_job(run_guardlab, ending):
    run = run_guardlab(*ending, "-m", "task.how=exit,wrapped,0")
    assert run.code == 3
    assert [(run.folder / f"{n}/ran").read_text() for n in range(3)] == ["exit 0", "wrapped 0", "0 0"]
    assert "1 of 3 jobs ended with exit code 0" in run.output


def test_ctrl_c_ends_a_sweep(run_guardlab, ending):
    run = run_guardlab(*ending, "-m", "task.how=interrupt,0")
    assert run.code == 3
    assert not (run.folder / "1").exists()


def test_overlays_are_found_at_the_top_of_a_checkout(run_guardlab, ending, tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    for folder in ("experiments/paper", "multirun", "docs"):
        (checkout / folder).mkdir(parents=True)
    (checkout / "docs/other.yaml").touch()
    (checkout / "experiments/paper/table.yaml").write_text("# @package _global_\n# A table.\ntask: {how: '4'}\n")
    (checkout / "multirun/seeds.yaml").write_text(
        "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '5,6'}}}\n"
    )
    monkeypatch.setattr(catalog, "OVERLAY_ROOT", checkout)

    run = run_guardlab(*ending, "+experiments=paper/table", "+multirun=seeds")  # no -m
    assert run.code == 4
    assert [(run.folder / f"{n}/ran").read_text() for n in range(2)] == ["4 5", "4 6"]
    assert "Did you mean 'paper/table'?" in run_guardlab("+experiments=paper/tabel").output
    assert "other" not in run_guardlab("task=list", "task.group=docs").output


def test_list_includes_plugins_and_leaves_no_folder(run_guardlab, ending):
    run = run_guardlab("--config-dir", "mine", "task=list", "verbose=false")
    assert run.code == 0
    assert "End [bold]so." in run.output
    assert "refusal_head*" in run.output
    assert not run.folder.exists()


def test_runs_get_folders_of_their_own_under_outputs(run_guardlab, ending, tmp_path):
    assert [main(ending), main(ending)] == [0, 0]
    assert len(list(tmp_path.glob("outputs/*/ran"))) == 2
    assert Path.cwd() == tmp_path


def test_help_opens_with_a_command_that_runs_and_has_the_tasks_in_order(run_guardlab, ending, capsys):
    assert main(["--config-dir", "mine", "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 36, max(map(len, lines)) <= 80) == (True, True)
    tasks = [line.split()[0].removeprefix("task=") for line in lines if line.startswith("  task=")]
    assert tasks.index("check") < tasks.index("scan") < tasks.index("gate") < tasks.index("report")
    assert set(tasks) == {"ending", *built_in_composer().catalog["task"]} - {"shard", "merge", "list"}
    assert run_guardlab(*lines[1].split()[1:], "dataset.limit=8").code == 0


def test_help_names_groups_keys_and_the_chosen_components_keys(run_guardlab):
    run = run_guardlab("guard=python", "--help")
    assert run.code == 0
    for expected in ("dataset@train", "max_no_verdict=0.02", "--multirun", "fn:"):
        assert expected in run.output
    assert "limit:" not in run.output


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        ("guard=keywords seed=4 --cfg job --resolve --package dataset", 0, "seed: 4"),
        ("--cfg hydra", 0, "name: guardlab"),
        ("--cfg job --package nothing", 2, "--package nothing is not set"),
        ("guard=keywrods --help", 2, "Did you mean 'keywords'?"),
        ("--config-dir absent --version", 2, "is not a folder"),
    ],
)
def test_the_flags_that_only_print(run_guardlab, arguments, code, expected):
    run = run_guardlab(*arguments.split())
    assert (run.code, expected in run.output, run.folder.exists()) == (code, True, False)


def test_help_imports_no_pandas_and_light_commands_no_torch(tmp_path):
    script = """
import json, sys
from guardlab.cli.main import main
seen = []
for arguments in (["seed=1", "--help"], ["task=list"], ["seed=x"], ["guard=keywords", "dataset.limit=5"]):
    seen.append([main(arguments), ("pandas" if "--help" in arguments else "torch") in sys.modules])
print(json.dumps(seen))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == [[0, False], [0, False], [2, False], [0, False]]


def test_a_credential_in_a_url_reaches_no_file_or_output_of_a_sweep(run_guardlab):
    run = run_guardlab("-m", "guard=endpoint", "guard.url=http://user:hunter2@127.0.0.1:1/v1", "seed=0,1")
    assert run.code == 2
    assert "guard.key_env" in run.output
    assert "hunter2" not in run.output
    assert not run.folder.exists()
