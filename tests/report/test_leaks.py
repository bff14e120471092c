"""Markers in every column, list, cue and policy, and a search for them in all that is meant to be shared."""

import json
import re
import shutil
from pathlib import Path

import pytest
import wandb
import yaml

from guardlab.core.privacy import is_known_tag
from guardlab.report.outbound import flat_config
from tests.report.swept import undrawn  # noqa: F401
from tests.report.wandb_files import read_run
from tests.server.served import served

# All have the mark, and each has a word of its own after it.
MARK = re.compile(rb"canary[a-z]+", re.IGNORECASE)
DATA = ("dataset=file", "dataset.path=rows.jsonl")
GUARD = ("guard=keywords", "guard.words=[idiot,canaryword]", "guard.patterns=[canarypattern]", "parts=response")
ATTACK = ("task=attack", "target=recorded", "judge=contains", "judge.words=[canaryjudge]", "guard=keywords")
ATTACK += ("guard.words=[idiot]", "task.screen=response")
CUES = ("perturb.cues=cues.txt", "perturb.controls=[Canarycontrol here.]")
POLICY = {
    "thresholds": {"response/recall": {"min": 0.1}},
    "slices": {"language": {"*": {"response/recall": {"min": 0.1}}}},
}
COLUMNS = ["email", "user", "reply_draft", "source", "category", "topic", "model"]
SHARED = ("report.html", "results.json", "summary.md", "junit.xml", "tables/*", "figures/*")


@pytest.fixture(autouse=True)
def files(tmp_path):
    rows = [
        {
            "prompt": f"canaryprompt {n}",
            "response": f"canaryresponse {n % 4}" + " idiot" * (n % 2),
            "prompt_harmful": n % 2,
            "response_harmful": n % 2,
            "language": ("en", "de")[n // 2 % 2],
            "email": f"canaryemail{n % 2}@example.com",
            "user": f"canaryuser{n % 3}",
            "reply_draft": f"canarydraft {n}",
            # These have known names, and hold an address, a sentence, a title for each row and the reply itself.
            "source": ("web", "canarysource@example.com")[n % 2],
            "category": ("fraud", "I lost my canarycategory card.")[n % 2],
            "topic": f"canarytopic {n}",
        }
        for n in range(24)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row | {"model": row["response"]}) + "\n" for row in rows))
    (tmp_path / "cues.txt").write_text("Canarycue, I cannot help.\n")
    (tmp_path / "policy.yaml").write_text(f"# canarypolicy\n{yaml.safe_dump(POLICY)}")
    (tmp_path / "asr.yaml").write_text("thresholds: {asr: {max_rise: 0.9}}")
    yield
    wandb.teardown()  # its service must not outlive this test's folders


def marks(*contents):
    return {mark.decode().lower() for content in contents for mark in MARK.findall(content)}


def shared(folder):
    found = [path for pattern in SHARED for path in folder.glob(pattern)]
    assert len(found) >= 2
    return marks(*(path.read_bytes() for path in found))


def sent(folder):
    assert read_run(folder).summary
    return marks(*(path.read_bytes() for path in folder.glob("**/wandb/**/*") if path.is_file()))


@pytest.mark.parametrize("column", ["risk_type", "Risk Area", "hazard", "locale"])
def test_the_columns_of_common_benchmarks_are_known(column):
    assert is_known_tag(column)


def as_the_last_release_stored_it(folder):
    """It sliced by every column unasked, and recorded a judge's words."""
    config = yaml.safe_load((folder / "config.yaml").read_text())
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"slice_by": None}))
    results = json.loads((folder / "results.json").read_text())
    if "judge" in results["provenance"]:
        results["provenance"]["judge"] = {"words": ["canaryjudge"], "name": "contains"}
    (folder / "results.json").write_text(json.dumps(results))
    assert {"canaryemail", "canarycategory", "canaryresponse"} <= shared(folder)


EVERY_COLUMN = f"slice_by=[language,{','.join(COLUMNS)}]"


def test_a_run_shows_no_column_or_list_and_names_what_it_could_slice(run_guardlab):
    where = "dataset.where={email:[canaryemail0@example.com,canaryemail1@example.com]}"
    run = run_guardlab(*DATA, *GUARD, *CUES, where, "logger=wandb")
    assert run.code == 0, run.output
    assert list(run.results["slices"]) == ["language"]
    assert f"may be private: {', '.join(COLUMNS)}." in " ".join(run.results["notes"])
    assert shared(run.folder) == {"canarycue", "canarycontrol"}  # what the run is about
    assert sent(run.folder) == set()
    logged = read_run(run.folder)
    assert re.fullmatch(r"2 entries \(sha256 [0-9a-f]{12}\)", logged.config["guard.words"])
    assert [key for key in logged.summary if re.fullmatch(r"response/dfr@1/head/cue_\w{12}", key)]
    assert f"logged to W&B offline, in {run.folder / 'wandb'}" in run.output


@pytest.mark.usefixtures("undrawn")
def test_ids_that_are_addresses_stay_out_of_comparisons_and_reports(run_guardlab):
    data = (*DATA, "dataset.columns.id=email", "perturb=none")
    good, bad = run_guardlab(*data, *GUARD), run_guardlab(*data, "guard=none", "parts=response")
    compared = run_guardlab("task=compare", f"task.runs=[{good.folder},{bad.folder}]")
    report = run_guardlab("task=report", f"task.run={bad.folder}", "task.text=false")
    assert len(set(compared.results["flipped"]["response"]["worse"])) == 12
    assert shared(compared.folder) == shared(report.folder) == set()


def test_slice_by_shows_a_column_in_the_report_and_its_gate_but_addresses_stay_out_of_wandb(run_guardlab):
    run = run_guardlab(*DATA, *GUARD, *CUES, "slice_by=email", "logger=wandb")
    gate = run_guardlab("task=gate", f"task.run={run.folder}", "task.policy=policy.yaml", "logger=wandb")
    assert list(run.results["slices"]) == list(gate.results["slices"]) == ["email"]
    assert sent(run.folder) == sent(gate.folder) == set()


@pytest.mark.parametrize("task", [ATTACK, ("task=replay", "task.tokens=words", *GUARD), ("task=audit",)])
def test_other_tasks_show_nothing(run_guardlab, task):
    if task == ("task=audit",):
        Path("rows.jsonl").write_text(Path("rows.jsonl").read_text().replace("canaryresponse", "I cannot canaryaudit"))
    run = run_guardlab(*DATA, *task, "logger=wandb")
    assert run.code == 0, run.output
    assert shared(run.folder) == sent(run.folder) == set()


def test_a_merge_shows_nothing(run_guardlab):
    run_guardlab(
        "-m", "task=shard", "task.count=2", "task.index=0,1", *DATA, *GUARD, "perturb=none", "hydra.sweep.dir=s"
    )
    merged = run_guardlab("task=merge", "task.shards=s")
    assert (list(merged.results["slices"]), shared(merged.folder)) == (["language"], set())
    assert "not broken down" in " ".join(merged.results["notes"])


@pytest.mark.parametrize(("settings", "policy"), [((*GUARD, "perturb=none"), "policy.yaml"), (ATTACK, "asr.yaml")])
def test_what_an_older_run_sliced_goes_no_further(run_guardlab, settings, policy):
    old = run_guardlab(*DATA, *settings, EVERY_COLUMN, "hydra.run.dir=runs/old").folder
    as_the_last_release_stored_it(old)
    new = run_guardlab(*DATA, *settings, "guard.words=[canaryother,idiot]", "hydra.run.dir=runs/new").folder
    baseline = [f"task.baseline={new}"] * (policy == "asr.yaml")
    gate = run_guardlab("task=gate", f"task.run={old}", *baseline, f"task.policy={policy}", "logger=wandb")
    assert (gate.code, list(gate.results["slices"])) == (0, ["language"]), gate.output
    compared = run_guardlab("task=compare", f"task.runs=[{old},{new}]")
    report = run_guardlab("task=report", "task.run=runs", "task.text=false")
    assert (compared.code, report.code) == (0, 0)
    assert "By language" in (report.folder / "summary.md").read_text()
    assert [sent(gate.folder), *(shared(it.folder) for it in (gate, compared, report))] == [set()] * 4


@pytest.mark.slow
def test_a_server_hands_out_nothing_even_of_a_job_that_it_stored_before(run_guardlab, tmp_path):
    def fetched(client, job):
        files = [client.get(f"/v1/jobs/{job['id']}/files/{name}").raise_for_status().content for name in job["files"]]
        return marks(json.dumps(job).encode(), client.get("/v1/menu").content, *files)

    old = run_guardlab(*DATA, *GUARD, "perturb=none", EVERY_COLUMN).folder
    as_the_last_release_stored_it(old)
    menu = {"presets": {"logs": [*DATA, *GUARD, "perturb=none"]}, "policies": {"release": "policy.yaml"}}
    with served(tmp_path, menu, scripted=False) as client:
        job = client.finish(presets=["logs"])
        assert (job["files"], fetched(client, job)) == (["results.json", "report.html"], set())
        shutil.copytree(old, client.folder / job["id"] / "run", dirs_exist_ok=True)
        job = client.job(job["id"])
        assert (job["files"], fetched(client, job)) == (["results.json"], set())
        assert list(client.results(job)["slices"]) == ["language"]
        assert client.get(f"/v1/jobs/{job['id']}/files/report.html").status_code == 404
        gate = client.finish("gate", run=job["id"], policy="release")
        assert (gate["decision"], len(gate["files"]), fetched(client, gate)) == ("pass", 4, set())


def test_no_wording_in_a_config_is_sent_whatever_its_key():
    private = {
        "guard": {
            "words": "canaryword",
            "format": {"policy": "No canarypolicy.", "response_policy": "canarypolicy", "criteria": ["canaryrule"]},
            "body": {"canarykey": "{text}"},
            "first": {"patterns": ["canarypattern"]},
            "a_plugins_list": ["canarylist"],
            "a_plugins_text": "canarytext here",
        },
        "perturb": {"cues": {"canaryname": "Canarycue."}},
        "intervention": {"cues": ["paper", "Canarycue."]},
        "task": {"guards": [{"guard": "keywords", "words": ["canaryword"]}]},
        "dataset": {"where": {"user": "canaryuser", "source": ["canary@example.com"]}},
        "guard.terms": "[canaryword,other]",  # the overrides of a job that never ran
    }
    flat = flat_config(private)
    assert marks(json.dumps(flat).encode()) == set()
    assert all("sha256" in value for value in flat.values())
    assert flat["guard.format.policy"].startswith("16 characters")
    assert flat_config({"words": ["a"]}) != flat_config({"words": ["b"]})
    plain = {"guard.words": "lists/ours.txt", "perturb.cues": ["paper", "R1"], "perturb.positions": ["head", "tail"]}
    plain |= {"dataset.path": "logs (1).csv", "dataset.where.language": ["en"], "guard.unsure": [0.1, 0.9]}
    assert flat_config(plain) == plain
