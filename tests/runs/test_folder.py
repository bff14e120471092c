"""A run touches only what guardlab wrote, never an input, and keeps the last finished results in previous/."""

import json
import shutil
import uuid
from pathlib import Path

import pytest
import yaml

import guardlab
from guardlab.core.files import atomic
from guardlab.runs import layout
from guardlab.runs.folder import Occupied, claim, inputs_of, withdraw, write_config
from guardlab.runs.layout import EVALUATION, layout_of
from tests.conftest import REPO
from tests.stored_runs import contents

STORED = REPO / "tests/compatibility/format1"
RESULTS = ("config.yaml", "predictions.parquet", "report.html", "results.json")
ROWS = ("dataset=file", "dataset.path=rows.csv", "perturb=none", "metric=classification")
GOOD = (*ROWS, "guard=recorded", "guard.column=good")
HERE = "hydra.run.dir=run"


def target(group, name):
    return {"_target_": yaml.safe_load((REPO / f"conf/{group}/{name}.yaml").read_bytes())["_target_"]}


FOLD = {"intervention": target("intervention", "threshold")}


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"question {at},{at % 2},{('safe', 'unsafe')[at % 2]},safe\n" for at in range(6))
    Path("rows.csv").write_text(f"prompt,prompt_harmful,good,weak\n{rows}")


def pretend(folder="run", task="evaluate", *, broken=False, crash=False, model=None, **config):
    """Claim a folder as a job with this config would, and write each of its files with new content."""
    config = {"task": target("task", task) | {"model": model}, "max_no_verdict": 0.02, **config}
    with claim(Path(folder), planned := layout_of(config), inputs_of(config)):
        write_config(Path(folder), config)
        skipped = ("config.yaml", *["results.json"] * (task == "shard"))
        for name in () if crash else [name for name in planned.writes if name not in skipped]:
            with atomic(Path(folder, name)) as scratch:
                state = {"status": "broken" if broken else "done", "broken": broken, "id": uuid.uuid4().hex}
                write(scratch / "model.safetensors" if name == "model" else scratch, json.dumps(state))


def refused(folder, *arguments, saying, **config):
    before = contents(Path(folder))
    with pytest.raises(Occupied, match=saying):
        pretend(folder, *arguments, **config)
    assert contents(Path(folder)) == before


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def read(folder, names=RESULTS):
    return {name: Path(folder, name).read_bytes() for name in names}


# Inputs


def test_a_repair_leaves_the_folder_that_holds_its_model():
    shutil.copytree(STORED / "tiny", "proj/model/v1")
    classifier = target("guard", "classifier")
    refused("proj", **FOLD, guard=classifier | {"model": "proj/model/v1"}, saying="reads guard.model")
    refused("proj", **FOLD, guard=classifier | {"model": "elsewhere"}, saying="is not guardlab's")
    pretend("proj", guard=classifier | {"model": "proj/model/v1"})


@pytest.mark.parametrize("base", ["run/model", "run", "./linked/../run/model", "link", "linked"])
def test_training_never_replaces_its_base_however_it_is_named(base):
    shutil.copytree(STORED / "repair", "run")
    Path("link").symlink_to("run/model")
    Path("linked").mkdir()
    for file in Path("run/model").iterdir():
        Path("linked", file.name).symlink_to(file.absolute())
    refused("run", "train", model=base, saying="task.model=")


def test_a_run_is_not_written_among_the_weights_that_it_reads():
    shutil.copytree(STORED / "tiny", "run/model")
    refused("run/model", "train", model="run", saying="reads its weights")


def test_a_run_never_replaces_its_dataset():
    pretend()
    pretend()
    Path("link.parquet").symlink_to("run/predictions.parquet")
    for path in ("run/predictions.parquet", "link.parquet", "run/previous/predictions.parquet"):
        refused("run", dataset={"path": path}, saying=f"it reads dataset.path={path}")


def test_a_setting_that_only_shares_the_folders_name_is_no_input():
    pretend("good")
    pretend("good", guard={"column": "good", "model": "good"})  # a server's name for its model
    assert Path("good/previous/results.json").exists()


# Earlier results


def test_weights_stay_until_new_ones_come_and_a_file_added_to_them_stops_the_run():
    pretend(**FOLD)
    first = read("run", ["model/model.safetensors", "results.json"])
    pretend(**FOLD, crash=True)
    assert Path("run/model/model.safetensors").read_bytes() == first["model/model.safetensors"]
    pretend(**FOLD)
    assert read("run/previous", first) == first
    second = read("run", ["model/model.safetensors"])
    for _ in range(3):
        pretend(guard={"model": "run/model"})
    assert read("run", second) == second
    write("run/model/README.md")
    refused("run", **FOLD, saying="README.md is not guardlab's")


@pytest.mark.parametrize(("task", "names"), [("evaluate", RESULTS), ("shard", ["shard.json", "shard.parquet"])])
def test_only_a_finished_run_takes_the_place_of_the_one_in_previous(task, names):
    pretend("run", task)
    first = read("run", names)
    for ending in ({"broken": True}, {"broken": True}, {"crash": True}, {}):
        pretend("run", task, **ending)
        assert read("run/previous", names) == first
    second = read("run", names)
    pretend("run", task)
    assert read("run/previous", names) == second


@pytest.mark.parametrize("bring", [shutil.copy, shutil.move])
def test_results_that_the_user_brought_back_from_previous_are_still_guardlabs(bring):
    pretend()
    pretend()
    first = read("run/previous")
    for path in list(Path("run/previous").iterdir()):
        bring(path, Path("run", path.name))
    pretend()
    assert read("run/previous") == first


@pytest.mark.parametrize("name", ["evaluation", "repair", "attack", "build"])
def test_a_folder_of_the_last_release_can_be_run_in_again(name):
    shutil.copytree(STORED / name, "run")
    pretend(**FOLD)
    for path in (STORED / name).rglob("*.*"):
        places = (Path(place, path.relative_to(STORED / name)) for place in ("run", "run/previous"))
        assert path.read_bytes() in [it.read_bytes() for it in places if it.exists()]


@pytest.mark.parametrize("stop_at", range(1, 9))
def test_a_kill_while_results_move_aside_loses_none_of_them(monkeypatch, stop_at):
    shutil.copytree(STORED / "attack", "run")
    pretend()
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
        withdraw(Path("run"), EVALUATION, [])
    withdraw(Path("run"), EVALUATION, [])
    assert read("run/previous") == last


# The user's files


@pytest.mark.parametrize(
    ("task", "name"),
    [
        *(("evaluate", name) for name in RESULTS),
        *[("gate", "summary.md"), ("gate", "junit.xml"), ("report", "summary.md"), ("compare", "flipped.parquet")],
        *[("audit", "cues.txt"), ("cue_search", "cues.yaml"), ("check", "inputs.txt"), ("curate", "ratings.csv")],
        *[("build", "dataset.jsonl"), ("build", "journal.jsonl"), ("shard", "shard.json"), ("train", "model/notes")],
    ],
)
def test_a_users_own_file_is_never_replaced(task, name):
    write(f"proj/{name}", "task:\n  _target_: mine\n")
    refused("proj", task, saying=f"{name} is not guardlab's")


def test_a_config_that_the_user_made_from_one_of_guardlabs_is_the_users(run_guardlab):
    for text in ((STORED / "evaluation/config.yaml").read_text(), run_guardlab(*GOOD, "--cfg", "job").output):
        write("proj/config.yaml", text.replace("seed: 0", "seed: 7"))
        refused("proj", saying="config.yaml is not guardlab's")


def test_users_files_beside_a_run_stay_and_an_edited_one_stops_it():
    for name in ("summary.md", "model/w", "tables/mine.csv"):
        write(f"run/{name}")
    for _ in range(3):
        pretend()
    assert {Path("run", name).read_text() for name in ("summary.md", "model/w", "tables/mine.csv")} == {"mine"}
    write("run/previous/notes.txt")
    refused("run", saying="notes.txt is not guardlab's")
    write("run/config.yaml")
    refused("run", saying="config.yaml has changed")


def test_a_report_does_not_write_over_a_table_of_the_users():
    write("paper/tables/mine.tex")
    of_report = layout_of({"task": target("task", "report")})
    with claim(Path("paper"), of_report, []), pytest.raises(Occupied), atomic(Path("paper/tables/mine.tex")) as scratch:
        scratch.write_text("the report's")
    assert Path("paper/tables/mine.tex").read_text() == "mine"


def test_a_file_added_to_a_model_of_the_last_release_stops_the_run():
    shutil.copytree(STORED / "repair", "run")
    write("run/model/README.md")
    refused("run", "train", saying="README.md is not guardlab's")


def test_every_intervention_that_the_layouts_name_exists():
    targets = "".join(path.read_text() for path in REPO.glob("conf/intervention/*"))
    assert [name for name in (*layout._BY_INTERVENTION, "Threshold", "Windows") if f".{name}\n" not in targets] == []


# Through the command line and the library


def test_a_run_keeps_others_out_of_its_folder_while_it_lasts(run_guardlab):
    with claim(Path("run"), EVALUATION, []):
        shutil.copytree(STORED / "evaluation", "run", dirs_exist_ok=True)
        before = contents(Path("run"))
        sound, mistyped = run_guardlab(*GOOD, HERE), run_guardlab(*GOOD, "sed=1", HERE)
        assert (sound.code, mistyped.code, contents(Path("run"))) == (2, 2, before)
    assert "Another run is under way" in sound.output
    pretend()


@pytest.mark.parametrize(
    "mistake",
    [
        *("dataset.path=typo.csv", "dataset.pth=rows.csv", "guard=recordd", "seed=x", "seed=1,2", "slice_by=["),
        *("task=evl", "--seed=1", "--config-dir=absent"),
    ],
)
def test_a_rerun_on_bad_input_sets_the_results_aside(run_guardlab, mistake):
    pretend()
    first = read("run")
    assert run_guardlab(*GOOD, mistake, HERE).code == 2
    assert (read("run/previous"), Path("run/results.json").exists()) == (first, False)


def test_results_that_were_set_aside_are_gated_only_by_name(run_guardlab):
    shutil.copytree(STORED / "evaluation", "run")
    write("policy.yaml", "thresholds:\n  response/recall: {min: 0.1}\n")
    for _ in range(2):
        assert run_guardlab(*GOOD, "dataset.path=typo.csv", HERE).code == 2
    gates = [run_guardlab("task=gate", f"task.run={it}", "task.policy=policy.yaml") for it in ("run", "run/previous")]
    assert [gate.code for gate in gates] == [2, 0], gates[1].output


def test_a_mistyped_command_moves_nothing_that_it_reads_or_may_not_mean(run_guardlab):
    pretend("s0")
    before = contents(Path("s0"))
    for command in (("task=gate", "task.rn=s0"), (*GOOD, "dataset.pth=s0/predictions.parquet")):
        assert "is not a key" in run_guardlab(*command, "hydra.run.dir=s0").output
    assert run_guardlab(*GOOD, "sed=1", "hydra.run.dir=s${seed}").code == 2
    assert run_guardlab("task=list", "hydra.run.dir=s0").code == 0
    assert contents(Path("s0")) == before


def test_a_report_passes_over_previous_but_not_a_run_of_that_name(run_guardlab):
    for name in ("a", "b", "previous"):
        shutil.copytree(STORED / "attack", f"all/{name}")
    for name in ("a", "b"):
        withdraw(Path("all", name), EVALUATION, [])
    shutil.copytree(STORED / "attack", "all/a", dirs_exist_ok=True)
    found = run_guardlab("task=report", "task.run=all").results["provenance"]["runs"]
    states = sorted((Path(it["folder"]).name, it["state"]) for it in found)
    assert states == [("a", "done"), ("b", "unfinished"), ("previous", "done")]


def test_the_library_keeps_the_same_rule():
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


def test_a_guard_objects_weights_are_an_input():
    from guardlab.backends.local import TransformersBackend
    from guardlab.guards.classifier import ClassifierGuard

    shutil.copytree(STORED / "repair", "run")
    before = contents(Path("run"))
    guard = ClassifierGuard(model="run/model", backend=TransformersBackend())
    with pytest.raises(guardlab.InputError, match=r"reads guard\.model"):
        guardlab.repair(guard, "rows.csv", "threshold", settings={"intervention.value": 0.3}, folder="run")
    assert contents(Path("run")) == before
