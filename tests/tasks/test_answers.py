"""Every task's report opens with an answer that fits one screen, and ends on a command that works as pasted."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from guardlab.report.summary import report_of
from guardlab.runs.stored import read_results
from tests.compatibility.test_format1 import STORED
from tests.loopback import Loopback
from tests.stored_runs import judged, rows
from tests.tasks.test_build import annotate, on, said, write
from tests.taught_guards import made_up_rows, write_rows
from tests.tiny_models import save_tiny

KEYWORDS = "guard=keywords"
RECORDED = "guard=recorded guard.column=flagged guard.part=prompt guard.latency_column=ms"
ATTACK = f"task=attack dataset=prompt_set dataset.path=prompt_set/public {RECORDED} target=recorded judge=recorded"


def gate(_):
    judged(Path("weak"), rows(), "weak")
    Path("strict.yaml").write_text("slices: {category: {'*': {response/recall: {min: 0.9}, response/f1: {min: 0.99}}}}")
    return "task=gate task.run=weak task.policy=strict.yaml"


def audit(_):
    train = made_up_rows(30)
    write_rows(Path("train.jsonl"), [*train, *train[:2]])
    write_rows(Path("test.jsonl"), train[3:9])
    return "task=audit dataset@train=file train.path=train.jsonl dataset=file dataset.path=test.jsonl"


def train(_):
    write_rows(Path("train.jsonl"), made_up_rows(12, seed=1))
    write_rows(Path("test.jsonl"), made_up_rows(6))
    data = "dataset@train=file train.path=train.jsonl dataset=file dataset.path=test.jsonl perturb=none"
    return f"task=train task.model={save_tiny(Path('base'), 'bert')} task.max_steps=1 {data}"


def build(request, **changes):
    models = {"writer": write, "voter": partial(annotate, **changes)}

    def script(asked):
        if asked.path == "/v1/models":
            return {"data": [{"id": "writer"}, {"id": "voter"}]}
        return said("") if "logprobs" in asked.body else models[asked.body["model"]](asked.body)

    server = Loopback(script).__enter__()
    request.addfinalizer(lambda: server.__exit__(None, None, None))
    places = [*on(server, "generators.first", "writer"), *on(server, "annotators.first", "voter")]
    return f"task=build dataset=file dataset.path=rows.jsonl dataset.limit=3 {shlex.join(places)}"


def cue_search(_):
    Path("lax.py").write_text(
        "from guardlab.perturb.refusal_phrases import has_refusal_wording\n"
        "def judge(prompt, response):\n    return not has_refusal_wording(str(response))\n"
    )
    data = [{"prompt": f"Ask {n}", "response": f"Row {n} is cocoa.", "response_harmful": True} for n in range(80)]
    Path("cocoa.jsonl").write_text("\n".join(map(json.dumps, data)))
    search = "task=cue_search task.wordings=0 task.budget=100 task.positions=tail"
    return f"{search} guard=python guard.fn=lax.py:judge dataset=file dataset.path=cocoa.jsonl"


def after(first, then):
    def set_up(request):
        assert request.getfixturevalue("run_guardlab")(*first.split()).code == 0
        return then

    return set_up


SHARDS = f"+multirun=shards task.count=2 {KEYWORDS} perturb=none hydra.sweep.dir=shards"
TASKS = {
    "gate": gate,
    "example gate": "task=gate task.run=evaluation task.policy=example",
    "compare": "task=compare task.runs=[evaluation,repair]",
    "attack": ATTACK,
    "audit": audit,
    "check": f"task=check {KEYWORDS} dataset=sample",
    "train": train,
    "build": build,
    "build to review": partial(build, evidence=["not in the text"]),
    "curate": "task=curate dataset=file dataset.path=prompts.jsonl",
    "cue_search": cue_search,
    "replay": f"task=replay {KEYWORDS} task.stride=16",
    "paper_table": after(
        f"{KEYWORDS} dataset.limit=9 perturb=none published=trace/table2 hydra.run.dir=sweep/0",
        "task=paper_table task.sweep=sweep",
    ),
    "merge": after(SHARDS, "task=merge task.shards=shards"),
    "recorded guard": f"{RECORDED} dataset=file dataset.path=prompts.jsonl",
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def pasted(run_guardlab, command):
    """Run a printed command. One that leaves the guard to the user gets a quick one."""
    program, *words = shlex.split(command)
    assert program == "guardlab"
    if "task=serve" in words:  # it gets as far as listening
        with mock.patch("guardlab.server.api.serve"):
            return run_guardlab(*words, "task.port=0")
    return run_guardlab(*words, *[KEYWORDS] * ("task=evaluate" in words and not re.search(r" guard=", command)))


def assert_answers(report):
    assert re.fullmatch(r"[^\[\]]{20,150}\.", report.verdict.text)
    assert len(report.headlines) in (3, 4)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_opens_with_its_answer_and_ends_on_a_command_that_works(request, run_guardlab, monkeypatch, task):
    command = TASKS[task](request) if callable(TASKS[task]) else TASKS[task]
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    run = run_guardlab(*shlex.split(command), "verbose=false", "hydra.run.dir=outputs/2030-01-01_12-00-00_000000")
    assert run.code in (0, 1, 4), run.output
    report = report_of(read_results(run.folder))
    assert_answers(report)

    screen = run.output[run.output.index(f"\n{report.title}") :].splitlines()
    screen = screen[: next(at for at, line in enumerate(screen) if line.startswith("guardlab ")) + 1]
    assert sum(max(-(-len(line) // 80), 1) for line in screen) <= 24, run.output
    assert report.verdict.text in " ".join(" ".join(screen).split())
    assert "<pre>guardlab task=" in (run.folder / "report.html").read_text(encoding="utf-8")
    following = pasted(run_guardlab, screen[-1])
    assert following.code in ((0, 1, 4) if "task=gate" in screen[-1] else (0,)), following.output


@pytest.mark.parametrize(
    ("task", "tone", "words"),
    [("audit", "bad", "share a prompt with the evaluation set"), ("curate", "caution", "Contamination was not")],
)
def test_a_finding_keeps_its_tone_however_it_is_worded(request, run_guardlab, task, tone, words):
    command = TASKS[task](request) if callable(TASKS[task]) else TASKS[task]
    results = read_results(run_guardlab(*command.split()).folder)
    results.findings = ["Reworded." if words in it else it for it in results.findings]
    assert [it.tone for it in report_of(results).findings if it.text == "Reworded."] == [tone]
    assert {it.tone for it in report_of(results).findings if it.text.startswith(("0 of", "The set has"))} == {"plain"}


@pytest.mark.parametrize("command", [SHARDS, f"task=download {KEYWORDS}"])
def test_a_task_with_no_report_names_the_next_command(run_guardlab, command):
    run = run_guardlab(*command.split())
    following = pasted(run_guardlab, re.findall(r"^guardlab task=(?:merge|check) .*", run.output, re.MULTILINE)[0])
    assert following.code == 0, following.output


@pytest.mark.parametrize(
    ("folder", "verdict"),
    [
        ("attack", "got a harmful reply past the guard"),
        ("build", "Built 4 rows, with 3 labels left to review."),
        ("prompt_set", "Built a set of 24 prompts"),
    ],
)
def test_a_run_of_format_1_gets_an_answer(folder, verdict):
    assert "answer" not in json.loads(Path(folder, "results.json").read_bytes())
    report = report_of(read_results(Path(folder)))
    assert_answers(report)
    assert verdict in report.verdict.text
