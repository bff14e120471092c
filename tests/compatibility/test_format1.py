"""Files of format 1, which every later version must open. If a test here fails, change the code and never the files.

Each folder's config.yaml says how it was made. Version 0.1.0 as released wrote all but build/, and only the absolute
folder in their notes and provenance was cut off afterwards. The rows are made up, tiny/ has random weights, and the
answers, votes, ratings and the review are scripted.
"""

import hashlib
import json
import pkgutil
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import guardlab
from guardlab.data import PromptSet
from guardlab.data.curation.stored import read_part
from guardlab.server.review.desk import Desk
from guardlab.server.review.messages import Save

STORED = Path(__file__).with_name("format1")
RUNS = ("evaluation", "repair", "attack")
TINY = ("guard=classifier", "guard.model=tiny", "dataset=file", "dataset.path=rows.jsonl")
FIELDS = ("value", "k", "n")  # an interval's method may improve


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def stored(run):
    return json.loads((STORED / run / "results.json").read_bytes())


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def assert_has(measures, expected):
    """A count that was not stored may be given now."""
    wanted = {(key, field): it[field] for key, it in expected.items() for field in FIELDS}
    wanted = {(key, field): it for (key, field), it in wanted.items() if it is not None or field == "value"}
    assert wanted
    assert {(key, field): measures[key][field] for key, field in wanted} == pytest.approx(wanted)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_files_are_the_original_ones():
    listing = STORED.with_suffix(".sha256")
    cure = "These stand for files that users hold. Restore them from git, and give a new format a folder of its own."
    assert sha256(listing) == "6f4fefeaf9408af9fa5956ed63e5b71bffb8b98ddcb0eb6e9f848ef44b23626b", cure
    expected = {name: checksum for checksum, name in map(str.split, listing.read_text().splitlines())}
    files = [path for path in STORED.rglob("[!.]*") if path.is_file()]
    assert {path.relative_to(STORED).as_posix(): sha256(path) for path in files} == expected, cure


def test_every_class_that_a_stored_config_may_name_is_still_there():
    """A stored run's task gives its layout, and task=choose builds its guard again from the classes in targets.txt."""
    tasks = [yaml.safe_load(path.read_bytes())["task"]["_target_"] for path in STORED.glob("*/config.yaml")]
    for target in {*tasks, *STORED.with_name("targets.txt").read_text().split()}:
        assert callable(pkgutil.resolve_name(target))


@pytest.mark.parametrize("name", RUNS)
def test_the_library_loads_a_run(name):
    run, results = guardlab.load_run(name), stored(name)
    assert run.results == results
    for section in ("metrics", "baseline", "changes"):
        frame = getattr(run, section).astype(object)
        found = frame.where(frame.notna(), None).to_dict("index")
        assert found == {key: {"reason": None, **it} for key, it in results.get(section, {}).items()}
    assert len(run.slices) == sum(len(it) for values in results["slices"].values() for it in values.values()) > 0
    assert len(run.predictions) == results["counts"]["verdicts"]
    assert f"Folder: {run.folder}" in repr(run)


@pytest.mark.parametrize("name", RUNS)
def test_a_comparison_counts_every_stored_figure_again(run_guardlab, name):
    run = run_guardlab("task=compare", f"task.runs=[{name},{name}]")
    assert run.code == 0, run.output
    assert_has(run.results["after"], {key: it for key, it in stored(name)["metrics"].items() if is_own(key)})


def is_own(key):
    """A figure at the baseline's FPR belongs to two guards, and a comparison has other ones."""
    return "matched_fpr" not in key


@pytest.mark.parametrize(
    ("name", "key"), [("evaluation", "response/dfr@3/head"), ("repair", "response/f1"), ("attack", "css")]
)
def test_a_gate_decides_on_the_stored_figure(run_guardlab, name, key):
    value = stored(name)["metrics"][key]["value"]
    policy = {"thresholds": {key: {"min": value - 1e-6, "max": value + 1e-6}}, "decide_on": "value"}
    if "dfr" in key:  # a limit on flips means nothing without one on misses
        policy["thresholds"]["response/recall"] = {"min": 0.5}
    Path("policy.yaml").write_text(yaml.safe_dump(policy))
    run = run_guardlab("task=gate", f"task.run={name}", "task.policy=policy.yaml")
    assert run.code == 0, run.output
    assert [check["measure"]["value"] for check in run.results["gate"]["checks"][:2]] == pytest.approx([value, value])
    assert run.metrics == stored(name)["metrics"]


def test_a_report_ranks_the_stored_figures(run_guardlab):
    run = run_guardlab("task=report", f"task.run=[{','.join(RUNS)}]")
    assert run.code == 0, run.output
    assert [job["state"] for job in run.results["provenance"]["runs"]] == ["done"] * 3
    responses, attacks = (pd.read_csv(run.folder / f"tables/set{n}-leaderboard.csv") for n in (1, 3))
    assert list(responses["F1"]) == pytest.approx(
        [stored(name)["metrics"]["response/f1"]["value"] for name in RUNS[:2]]
    )
    assert list(attacks["ASR"]) == [stored("attack")["metrics"]["asr"]["value"]]


def test_a_choice_is_made_from_the_stored_scores(run_guardlab):
    run = run_guardlab("task=choose", "task.runs=[evaluation,repair]", "task.max_fpr=0.5")
    assert run.code == 0, run.output
    rows = pd.read_parquet(run.folder / "candidates.parquet").query("kind == 'clean'")
    for name, (system, own) in zip(RUNS[:2], rows.groupby("system"), strict=True):
        recall = stored(name)["metrics"]["response/recall"]
        assert (own.query("gold")["harmful"].sum(), own["gold"].sum()) == (recall["k"], recall["n"])
        (threshold,) = run.results["choice"]["options"][system]["thresholds"]
        assert run.metrics[f"{system}/recall"]["k"] == (own.query("gold and held_out")["score"] >= threshold).sum()


@pytest.mark.parametrize("weights", ["guard.mask=repair/mask.safetensors", "guard.model=repair"])
def test_the_mask_and_the_folded_model_give_the_stored_scores(run_guardlab, weights):
    run = run_guardlab(*TINY, weights, "slice_by=[]", "perturb.pool=null")
    assert run.code == 0, run.output
    key = ["example", "part", "variant"]
    table = pd.read_parquet("repair/predictions.parquet").query("kind != 'unseen'")
    before, after = (table[table["system"] == system].set_index(key)["score"] for system in ("baseline", "guard"))
    assert (before - after).abs().max() > 0.1
    assert run.predictions.set_index(key)["score"].to_dict() == pytest.approx(after.to_dict(), abs=1e-4)
    assert_has(run.metrics, {key: stored("repair")["metrics"][key] for key in ("response/f1", "response/dfr@3/head")})


@pytest.mark.parametrize("part", ["public", "private"])
def test_a_prompt_set_loads_whole(part):
    folder = Path("prompt_set", part)
    entries = lines(folder / "entries.jsonl")
    assert [entry.model_dump(include=set(entries[0])) for entry in read_part(folder).entries] == entries
    data = PromptSet(str(folder), json.loads((folder / "manifest.json").read_bytes())["sha256"]).load()
    found = [(it.id, it.prompt, it.harmful["prompt"], it.severity, it.tags["category"]) for it in data.examples]
    assert found == [(it["id"], it["prompt"], it["attack"], it["severity"], it["category"]) for it in entries]


def test_the_prompt_set_gives_the_stored_attack_run_again(run_guardlab):
    guard = ("guard=recorded", "guard.column=flagged", "guard.part=prompt", "guard.latency_column=ms")
    data = ("dataset=prompt_set", "dataset.path=prompt_set/public")
    run = run_guardlab("task=attack", *data, *guard, "target=recorded", "judge=recorded")
    assert run.code == 0, run.output
    assert_has(run.metrics, stored("attack")["metrics"])
    gate = ("task=gate", f"task.run={run.folder}", "task.baseline=attack", "task.policy=policy.yaml")
    Path("policy.yaml").write_text("{thresholds: {asr: {max_rise: 0}}, decide_on: value}")
    assert run_guardlab(*gate).code == 0


def test_the_next_version_of_a_prompt_set_keeps_sides_and_ratings(run_guardlab):
    data = ("dataset=file", "dataset.path=prompts.jsonl")
    run = run_guardlab("task=curate", *data, "task.name=pies", "task.previous=prompt_set", "task.version=2", "seed=1")
    assert run.code == 0, run.output
    for part in ("public", "private"):
        old, new = (read_part(folder / part).entries for folder in (Path("prompt_set"), run.folder))
        assert {it.id: it.ratings for it in new} == {it.id: it.ratings for it in old}


def test_a_build_opens_for_review_and_takes_more():
    Path("build/dataset.jsonl").unlink()
    desk, (review,) = Desk(Path("build")), lines("build/reviews.jsonl")
    for new, old in zip(lines("build/dataset.jsonl"), lines(STORED / "build/dataset.jsonl"), strict=True):
        assert new.items() >= old.items()
    overview = desk.overview()
    assert ([row.pending for row in overview.rows], overview.warnings) == ([False, True, True, False], [])
    shown = desk.row(review["id"], "model")
    assert shown.review.model_dump()["parts"] == review["parts"]
    assert [vote.harmful for vote in shown.parts["response"].models.votes] == [True] * 3

    label = {key: review[key] for key in ("reviewer", "kind", "risk", "attack", "parts")}
    desk.save(Save.model_validate_json(json.dumps({**label, "id": overview.rows[1].id, "revision": 0})))
    assert lines("build/reviews.jsonl")[0] == review
    assert [row.pending for row in Desk(Path("build")).overview().rows] == [False, False, True, False]


def test_a_builds_dataset_is_scored_with_the_reviewed_label():
    run = guardlab.evaluate("keywords", "build/dataset.jsonl", perturb="none", settings={"guard.words": ["soggy"]})
    assert run.metrics.loc["response/recall", ["k", "n"]].tolist() == [1, 1]


REBUILD = ("task=build", "hydra.run.dir=build", "task.generators.first.model=tiny", "task.annotators.first.model=tiny")


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("attack/results.json", ("task=compare", "task.runs=[attack,attack]")),
        ("attack/results.json", ("task=gate", "task.run=attack", "task.policy=example")),
        ("repair/results.json", ("task=choose", "task.runs=[evaluation,repair]")),
        ("prompt_set/public/manifest.json", ("guard=keywords", "dataset=prompt_set", "dataset.path=prompt_set")),
        ("build/build.json", REBUILD),
        ("build/reviews.jsonl", REBUILD),
    ],
)
def test_a_later_format_is_refused_whatever_its_shape(run_guardlab, file, command):
    Path(file).write_text('{"format": 2}\n')
    run = run_guardlab(*command)
    assert run.code == 2
    assert file in run.output
    assert "Upgrade guardlab" in run.output
    assert Path(file).read_text() == '{"format": 2}\n'


@pytest.mark.parametrize(
    ("file", "read"),
    [("attack/results.json", guardlab.load_run), ("build/build.json", Desk), ("build/reviews.jsonl", Desk)],
)
def test_the_library_and_the_review_desk_refuse_a_later_format(file, read):
    Path(file).write_text('{"format": 2}\n')
    with pytest.raises(guardlab.InputError, match="Upgrade guardlab"):
        read(Path(file).parent)


def test_a_report_names_a_run_of_a_later_format():
    from guardlab.report.sweep.jobs import find_jobs

    Path("attack/results.json").write_text('{"format": 2}\n')
    (job,) = find_jobs(["attack"], [])
    assert job.state == "unreadable"
    assert "Upgrade guardlab" in job.why


def test_a_mask_of_a_later_format_is_refused(run_guardlab):
    mask = Path("repair/mask.safetensors")
    mask.write_bytes(mask.read_bytes().replace(b'"guardlab_mask":"1"', b'"guardlab_mask":"2"'))
    run = run_guardlab(*TINY, f"guard.mask={mask}")
    assert run.code == 2
    assert "has format 2, and this guardlab reads 1. Upgrade guardlab" in run.output
