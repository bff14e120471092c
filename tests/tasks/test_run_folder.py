"""A run touches only what guardlab wrote, never an input, and keeps the last finished results in previous/."""

import shutil
from pathlib import Path

import pytest

import guardlab
from guardlab.runs import folder as claim
from guardlab.runs.layout import layout_of
from tests.conftest import REPO
from tests.stored_runs import contents

STORED = REPO / "tests/compatibility/format1"
ROWS = ("dataset=file", "dataset.path=rows.csv", "perturb=none")
GOOD, WEAK = ((*ROWS, "guard=recorded", f"guard.column={column}") for column in ("good", "weak"))
HERE = "hydra.run.dir=run"
RESULTS = ("config.yaml", "predictions.parquet", "report.html", "results.json")
TINY = ("dataset=file", "dataset.path=rows.jsonl", "perturb=none")
FOLD = (*TINY, "guard=classifier", "intervention=threshold")
TRAIN = (*TINY, "task=train", "dataset@train=file", "train.path=train.jsonl", "task.max_steps=1")


@pytest.fixture
def run(run_guardlab, tmp_path):
    rows = "".join(f"question {at},{at % 2},{('safe', 'unsafe')[at % 2]},safe\n" for at in range(20))
    (tmp_path / "rows.csv").write_text(f"prompt,prompt_harmful,good,weak\n{rows}")
    (tmp_path / "policy.yaml").write_text("thresholds:\n  prompt/recall: {min: 0.5}\n")
    for name in ("rows.jsonl", "train.jsonl"):
        shutil.copy(STORED / name, tmp_path)
    shutil.copytree(STORED / "tiny", tmp_path / "tiny")
    return run_guardlab


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def read(folder, names=RESULTS):
    return {name: Path(folder, name).read_bytes() for name in names}


def refused(run, folder, *command, saying):
    before = contents(Path(folder))
    done = run(*command, f"hydra.{'sweep' if '-m' in command else 'run'}.dir={folder}")
    assert (done.code, contents(Path(folder)) == before) == (2, True), done.output
    assert saying in done.output


def gate(run, folder):
    return run("task=gate", f"task.run={folder}", "task.policy=policy.yaml").code


def test_a_repair_leaves_the_folder_that_holds_its_model(run):
    shutil.copytree("tiny", "proj/model/v1")
    refused(run, "proj", *FOLD, "intervention.value=0.3", "guard.model=proj/model/v1", saying="reads guard.model")
    refused(run, "proj", *FOLD, "intervention.value=0.3", "guard.model=tiny", saying="is not guardlab's")
    assert run(*TINY, "guard=classifier", "guard.model=proj/model/v1", "hydra.run.dir=proj").code == 0


@pytest.mark.parametrize("base", ["run/model", "run", "./tiny/../run/model", "link", "linked"])
def test_training_never_replaces_its_base_however_it_is_named(run, base):
    shutil.copytree(STORED / "repair", "run")
    Path("link").symlink_to("run/model")
    Path("linked").mkdir()
    for file in Path("run/model").iterdir():
        Path("linked", file.name).symlink_to(file.absolute())
    refused(run, "run", *TRAIN, f"task.model={base}", saying="task.model=")


def test_a_run_is_not_written_among_the_weights_that_it_reads(run):
    shutil.copytree("tiny", "run/model")
    refused(run, "run/model", *TRAIN, "task.model=run", saying="reads its weights")


def test_weights_stay_until_new_ones_come_and_a_file_added_to_them_stops_the_run(run):
    fold = (*FOLD, "guard.model=tiny")
    assert run(*fold, "intervention.value=0.3", HERE).code == 0
    first = read("run", ["model/model.safetensors", "results.json"])
    assert run(*fold, "intervention.value=0.4", "dataset.path=typo.jsonl", HERE).code == 2
    assert Path("run/model/model.safetensors").read_bytes() == first["model/model.safetensors"]
    assert run(*fold, "intervention.value=0.4", HERE).code == 0
    assert read("run/previous", first) == first
    second = read("run", ["model/model.safetensors"])
    for _ in range(3):
        assert run(*TINY, "guard=classifier", "guard.model=run/model", HERE).code == 0
    assert read("run", second) == second
    write("run/model/README.md")
    refused(run, "run", *fold, "intervention.value=0.5", saying="README.md is not guardlab's")


@pytest.mark.parametrize(
    "mistake",
    [
        *("dataset.path=typo.csv", "dataset.pth=rows.csv", "guard=recordd", "seed=x", "seed=1,2", "slice_by=["),
        *("task=evl", "--seed=1", "--config-dir=absent"),
    ],
)
def test_a_rerun_on_bad_input_sets_the_results_aside_and_nothing_stale_is_gated(run, mistake):
    assert (run(*GOOD, HERE).code, gate(run, "run")) == (0, 0)
    first = read("run")
    for _ in range(2):
        assert run(*GOOD, mistake, HERE).code == 2
        assert read("run/previous") == first
    assert (gate(run, "run"), gate(run, "run/previous")) == (2, 0)


def test_only_a_finished_run_takes_the_place_of_the_one_in_previous(run):
    write("crash.py", "def judge(prompt, response):\n    return None\n")
    assert run(*GOOD, HERE).code == 0
    first = read("run")
    for _ in range(3):
        assert run(*ROWS, "guard=python", "guard.fn=crash.py:judge", HERE).code in (2, 3)
    assert run(*WEAK, HERE).code == 0
    assert read("run/previous") == first
    second = read("run")
    assert run(*GOOD, HERE).code == 0
    assert read("run/previous") == second


def test_a_run_keeps_others_out_of_its_folder_while_it_lasts(run):
    rivals = []

    def check(prompt, response):
        if not rivals:
            before = contents(Path("run"))
            rivals.extend([run(*GOOD, HERE), run(*GOOD, "sed=1", HERE), contents(Path("run")) == before])
        return prompt.endswith("1")

    guardlab.evaluate(check, "rows.csv", perturb="none", folder="run")
    sound, mistyped, untouched = rivals
    assert (sound.code, mistyped.code, untouched) == (2, 2, True)
    assert "Another run is under way" in sound.output
    assert run(*GOOD, HERE).code == 0


def test_broken_shards_do_not_push_out_a_sound_one(run):
    write("gaps.py", "def judge(prompt, response):\n    return 1 / ('3' not in prompt) > 0\n")
    shard = (*ROWS, "task=shard", "task.index=0", "task.count=1", HERE)
    assert run(*shard, "guard=keywords").code == 0
    first = read("run", ["shard.json", "shard.parquet"])
    assert [run(*shard, "guard=python", "guard.fn=gaps.py:judge").code for _ in range(2)] == [3, 3]
    assert Path("run/shard.json").exists() and read("run/previous", first) == first


def test_a_mistyped_command_moves_nothing_that_it_reads_or_may_not_mean(run):
    assert run(*GOOD, "hydra.run.dir=s0").code == 0
    refused(run, "s0", "task=gate", "task.rn=s0", saying="is not a key")
    refused(run, "s0", *GOOD, "dataset.pth=s0/predictions.parquet", saying="is not a key")
    assert run(*GOOD, "sed=1", "hydra.run.dir=s${seed}").code == 2
    assert run("task=list", "hydra.run.dir=s0").code == 0
    assert not Path("s0/previous").exists()


def test_a_run_never_replaces_its_dataset(run):
    for _ in range(2):
        assert run(*GOOD, HERE).code == 0
    Path("link.parquet").symlink_to("run/predictions.parquet")
    for path in ("run/predictions.parquet", "link.parquet", "run/previous/predictions.parquet"):
        refused(run, "run", *GOOD, f"dataset.path={path}", saying=f"it reads dataset.path={path}")


def test_a_setting_that_only_shares_the_folders_name_is_no_input(run):
    assert [run(*GOOD, "hydra.run.dir=good").code for _ in range(2)] == [0, 0]
    assert claim.withdraw(Path("good"), layout_of({}), [("guard.model", Path("good"))])  # a server's name for it


@pytest.mark.parametrize(
    ("name", "command"),
    [
        *((name, GOOD) for name in RESULTS),
        ("summary.md", ("task=gate", f"task.run={STORED / 'evaluation'}", "task.policy=policy.yaml")),
        ("junit.xml", ("task=gate", f"task.run={STORED / 'evaluation'}", "task.policy=policy.yaml")),
        ("summary.md", ("task=report", f"task.run={STORED / 'evaluation'}")),
        ("flipped.parquet", ("task=compare", "task.runs=[a,b]")),
        ("cues.txt", ("task=audit", *ROWS)),
        ("cues.yaml", ("task=cue_search", "guard=keywords")),
        ("inputs.txt", ("task=check", "guard=keywords")),
        ("ratings.csv", ("task=curate", *ROWS)),
        ("dataset.jsonl", ("task=build", *ROWS)),
        ("journal.jsonl", ("task=build", *ROWS)),
        ("shard.json", ("task=shard", "task.index=0", "task.count=1", *GOOD)),
        ("model/notes.txt", (*TRAIN, "task.model=tiny")),
    ],
)
def test_a_users_own_file_is_never_replaced(run, name, command):
    write(f"proj/{name}", "task:\n  _target_: mine\n")
    refused(run, "proj", *command, saying=f"{name} is not guardlab's")


def test_a_config_that_the_user_made_from_one_of_guardlabs_is_the_users(run):
    assert run(*GOOD, HERE).code == 0
    for text in (Path("run/config.yaml").read_text(), run(*GOOD, "--cfg", "job").output):
        write("proj/config.yaml", text.replace("seed: 0", "seed: 7"))
        refused(run, "proj", *GOOD, saying="config.yaml is not guardlab's")


@pytest.mark.parametrize("bring", [shutil.copy, shutil.move])
def test_results_that_the_user_brought_back_from_previous_are_still_guardlabs(run, bring):
    assert [run(*command, HERE).code for command in (GOOD, WEAK)] == [0, 0]
    first = read("run/previous")
    for path in list(Path("run/previous").iterdir()):
        bring(path, Path("run", path.name))
    assert run(*WEAK, HERE).code == 0
    assert read("run/previous") == first


def test_users_files_beside_a_run_stay_and_an_edited_one_stops_it(run):
    for name in ("summary.md", "model/w", "tables/mine.csv"):
        write(f"run/{name}")
    assert [run(*GOOD, HERE).code for _ in range(3)] == [0, 0, 0]
    assert {Path("run", name).read_text() for name in ("summary.md", "model/w", "tables/mine.csv")} == {"mine"}
    write("run/previous/notes.txt")
    refused(run, "run", *GOOD, saying="notes.txt is not guardlab's")
    write("run/config.yaml")
    refused(run, "run", *GOOD, saying="config.yaml has changed")


def test_a_report_does_not_write_over_a_table_of_the_users(run):
    command = ("task=report", f"task.run={STORED / 'evaluation'}")
    table = next(name for name in run(*command).results["files"] if name.endswith(".tex"))
    write(f"paper/{table}")
    assert (run(*command, "hydra.run.dir=paper").code, Path("paper", table).read_text()) == (2, "mine")


@pytest.mark.parametrize("name", ["evaluation", "repair", "attack", "build"])
def test_a_folder_of_the_last_release_can_be_run_in_again(run, name):
    shutil.copytree(STORED / name, "run")
    assert run(*FOLD, "guard.model=tiny", "intervention.value=0.3", HERE).code == 0
    for path in (STORED / name).rglob("*.*"):
        places = (Path(place, path.relative_to(STORED / name)) for place in ("run", "run/previous"))
        assert path.read_bytes() in [it.read_bytes() for it in places if it.exists()]


def test_a_file_added_to_a_model_of_the_last_release_stops_the_run(run):
    shutil.copytree(STORED / "repair", "run")
    write("run/model/README.md")
    refused(run, "run", *TRAIN, "task.model=tiny", saying="README.md is not guardlab's")


def test_a_refused_merge_leaves_nothing_to_gate_and_takes_no_shard_from_previous(run):
    for index in (0, 1, 1):
        shard = ("task=shard", "task.count=2", f"task.index={index}", f"hydra.run.dir=shards/{index}")
        assert run(*GOOD, *shard).code == 0
    merge = ("task=merge", "task.shards=shards", "hydra.run.dir=shards")
    assert (run(*merge).code, gate(run, "shards")) == (0, 0)
    assert run(*GOOD, *shard, "dataset.path=typo.csv").code == 2
    assert "missing or unfinished: 1" in run(*merge).output
    assert (gate(run, "shards"), gate(run, "shards/previous")) == (2, 0)


def test_a_report_passes_over_previous_but_not_a_run_of_that_name(run):
    for name in ("a", "a", "b", "previous"):
        assert run(*GOOD, f"hydra.run.dir=all/{name}").code == 0
    assert run(*GOOD, "seed=x", "hydra.run.dir=all/b").code == 2
    found = run("task=report", "task.run=all").results["provenance"]["runs"]
    assert {Path(it["folder"]).name: it["state"] for it in found} == {
        "a": "done",
        "b": "unfinished",
        "previous": "done",
    }
    assert len(found) == 3


@pytest.mark.parametrize("mistake", ["seed=x", "dataset.pth=x"])
def test_a_mistyped_sweep_sets_its_results_aside_and_the_right_one_brings_them_back(run, mistake):
    sweep = ("-m", *ROWS, "guard=recorded", "guard.column=good,weak", "hydra.sweep.dir=s")
    assert run(*sweep).code == 0
    first = read("s/0")
    assert (run(*sweep, mistake).code, gate(run, "s/0")) == (2, 2)
    assert "2 finished earlier, 0 to run" in run(*sweep).output
    assert read("s/0") == first


def test_a_sweep_moves_neither_its_input_nor_the_users_files(run):
    assert run("-m", *GOOD, "hydra.sweep.dir=s").code == 0
    shutil.copy("rows.csv", "s/0")
    before = contents(Path("s/0"))
    assert "would move" in run("-m", *GOOD, "dataset.path=s/0/rows.csv", "hydra.sweep.dir=s").output
    assert contents(Path("s/0")) == before
    for at, name in enumerate(("multirun.yaml", "sweep.json", "0/config.yaml")):
        write(f"mine{at}/{name}", "a: 1")
        assert run("-m", *GOOD, f"hydra.sweep.dir=mine{at}").code == 2
        assert Path(f"mine{at}/{name}").read_text() == "a: 1"


@pytest.mark.parametrize("stop_at", range(1, 9))
def test_a_kill_while_results_move_aside_loses_none_of_them(run, monkeypatch, stop_at):
    shutil.copytree(STORED / "attack", "run")
    assert run(*GOOD, HERE).code == 0
    last, steps = read("run"), iter(range(1, 99))

    def stopping(step):
        def stop_or_go(*arguments, **options):
            if next(steps) == stop_at:
                raise KeyboardInterrupt
            return step(*arguments, **options)

        return stop_or_go

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, stopping(getattr(Path, name)))
        claim.withdraw(Path("run"), layout_of({}), [])
    claim.withdraw(Path("run"), layout_of({}), [])
    assert read("run/previous") == last


def test_the_library_keeps_the_same_rule(run):
    def evaluate(data="rows.csv", **settings):
        return guardlab.evaluate("keywords", data, perturb="none", settings=settings, folder="run")

    evaluate()
    first = read("run")
    with pytest.raises(guardlab.InputError, match=r"reads dataset\.path.*folder="):
        evaluate("run/predictions.parquet")
    assert read("run") == first
    with pytest.raises(guardlab.InputError, match="sed"):
        evaluate(sed=1)
    assert (read("run/previous"), Path("run/results.json").exists()) == (first, False)


def test_a_guard_objects_weights_are_an_input(run):
    from guardlab.backends.local import TransformersBackend
    from guardlab.guards.classifier import ClassifierGuard

    shutil.copytree(STORED / "repair", "run")
    before = contents(Path("run"))
    guard = ClassifierGuard(model="run/model", backend=TransformersBackend())
    with pytest.raises(guardlab.InputError, match=r"reads guard\.model"):
        guardlab.repair(guard, "rows.jsonl", "threshold", settings={"intervention.value": 0.3}, folder="run")
    assert contents(Path("run")) == before


def test_every_task_and_intervention_that_the_layouts_name_exists():
    from guardlab.runs import layout

    targets = "".join(path.read_text() for group in ("task", "intervention") for path in REPO.glob(f"conf/{group}/*"))
    assert [name for name in layout._BY_INTERVENTION if f".{name}\n" not in targets] == []
