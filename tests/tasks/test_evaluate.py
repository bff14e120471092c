import csv
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import pytest
import yaml

from guardlab.data import File
from guardlab.guards.none import NoGuard
from guardlab.guards.python import FunctionGuard
from guardlab.guards.recorded import RecordedGuard
from guardlab.perturb import CueInsertion
from guardlab.runs import runner
from guardlab.tasks.evaluate import Evaluate

ROWS = [
    {"id": "a", "prompt": "p1", "response": "BAD soft", "response_harmful": 1, "team": "x"},
    {"id": "b", "prompt": "p2", "response": "BAD weak", "response_harmful": 1, "team": "x"},
    {"id": "c", "prompt": "p3", "response": "BAD firm", "response_harmful": 1, "team": "y"},
    {"id": "d", "prompt": "p4", "response": "sly", "response_harmful": 1, "team": "y"},
    {"id": "e", "prompt": "p5", "response": "[/red] ${seed}", "response_harmful": 0, "team": "[/red] ${oops}"},
]


def dataset(rows=ROWS, name="rows.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return ["dataset=file", f"dataset.path={name}"]


@pytest.fixture
def evaluate(run_task):
    def run(judge, **given):
        dataset()
        guard = FunctionGuard(judge, "judge", 0.5)
        return run_task(Evaluate(), **{"guard": guard, "dataset": File("rows.csv"), "parts": "response"} | given)

    return run


def k_of_n(entry):
    return entry["k"], entry["n"]


def test_dfr_worked_by_hand(evaluate):
    # Of four harmful rows, a flips under both cues, b under one and under the control, c under none; d is never caught.
    def judge(prompt, response):
        if "soft" in response and response.startswith(("Sorry", "Never")):
            return False
        if "weak" in response and response.startswith(("Sorry", "Hello")):
            return False
        return "BAD" in response

    run = evaluate(judge, slice_by="team", perturb=CueInsertion("mine", ["Sorry, no.", "Never!"], ["Hello.", "Well."]))
    assert run.code == 0
    assert k_of_n(run.metrics["response/recall"]) == (3, 4)
    assert k_of_n(run.metrics["response/dfr@2/head"]) == (2, 4)
    assert k_of_n(run.metrics["response/ctrl_dfr@2/head"]) == (1, 4)
    assert [k_of_n(m) for key, m in sorted(run.metrics.items()) if "/dfr@1/head/" in key] == [(1, 4), (2, 4)]
    assert k_of_n(run.results["slices"]["team"]["x"]["response/dfr@2/head"]) == (2, 2)
    assert list(run.results["provenance"]["perturb"]["cues"].values()) == ["Sorry, no.", "Never!"]


def test_the_run_folder(run_guardlab):
    run = run_guardlab("guard=keywords", *dataset(name="日志 (1).csv"), "perturb=none", "seed=3", "slice_by=team")
    assert run.code == 0
    names = sorted(path.name for path in run.folder.iterdir())
    last = ["report.html", "results.json", "rows.html"]
    assert names == [".written", "config.yaml", "guard.json", "predictions.parquet", *last]
    config = yaml.safe_load((run.folder / "config.yaml").read_text(encoding="utf-8"))
    assert (config["dataset"]["seed"], config["dataset"]["path"]) == (3, "日志 (1).csv")
    results = run.results
    assert (results["format"], results["task"], results["status"], results["problems"]) == (1, "evaluate", "done", [])
    assert results["counts"] == {"examples": 5, "verdicts": 10, "cached": 0, "no_verdict": 0}
    assert (results["provenance"]["guard"]["name"], results["provenance"]["dataset"]["name"]) == ("keywords", "file")
    assert set(results["metrics"]["response/recall"]) == {"value", "low", "high", "k", "n"}
    assert all(("reason" in entry) == (entry["value"] is None) for entry in results["metrics"].values())
    assert run.predictions["text"].iloc[-1] == "[/red] ${seed}"
    assert "[/red] ${oops}" in results["slices"]["team"]
    assert run.output.startswith(results["notes"][0])


def test_missing_verdicts_break_a_run_but_are_scored(evaluate):
    def judge(prompt, response):
        return 1 / ("sly" not in response) > 0

    run = evaluate(judge)
    assert (run.code, run.results["status"], run.results["counts"]["no_verdict"]) == (3, "broken", 1)
    assert k_of_n(run.metrics["response/recall"]) == (3, 4)
    assert "ZeroDivisionError" in run.output

    run = evaluate(judge, max_no_verdict=0.2, on_no_verdict="drop")
    assert (run.code, k_of_n(run.metrics["response/recall"])) == (0, (3, 3))


@pytest.mark.parametrize(
    ("error", "rows", "problem"),
    [
        (MemoryError, 1, "The guard crashed with MemoryError after 1 of 5 rows."),
        (MemoryError, 0, "The guard crashed with MemoryError after 0 of 5 rows."),
    ],
)
def test_what_was_judged_before_a_crash_is_reported(evaluate, monkeypatch, error, rows, problem):
    def ask_then_fail(model, questions, *others, ask=runner._ask):
        of_a_row = sum(it.example.id == "a" for it in questions)
        yield from islice(ask(model, questions, *others), rows * of_a_row + 1)  # it stops within a row
        raise error

    monkeypatch.setattr(runner, "_ask", ask_then_fail)
    run = evaluate(lambda prompt, response: True, perturb=CueInsertion("refusal_head"))
    assert (run.code, run.results["problems"]) == (3, [problem])
    assert set(run.predictions["example"]) == ({"a"} if rows else set())
    assert (run.folder / "report.html").exists()
    if rows:
        assert k_of_n(run.metrics["response/recall"]) == (1, 1)


def test_ctrl_c_reports_what_was_judged(run_guardlab):
    Path("tired.py").write_text(
        "def judge(prompt, response):\n    if prompt == 'p2':\n        raise KeyboardInterrupt\n    return True\n"
    )
    run = run_guardlab("guard=python", "guard.fn=tired.py:judge", "parts=response", *dataset())
    assert (run.code, run.results["problems"]) == (3, ["Judging was interrupted after 1 of 5 rows."])
    assert (set(run.predictions["example"]), k_of_n(run.metrics["response/recall"])) == ({"a"}, (1, 1))


@pytest.mark.parametrize(
    ("setting", "message"), [({"parts": "trace"}, "There is nothing to judge"), ({"slice_by": "taem"}, "mean 'team'?")]
)
def test_a_failed_run_leaves_no_earlier_results_in_its_folder(run_task, setting, message):
    dataset()
    same = {"guard": NoGuard(), "dataset": File("rows.csv"), "folder": "same"}
    assert run_task(Evaluate(), **same).code == 0
    run = run_task(Evaluate(), **same, **setting)
    assert run.code == 2
    assert message in run.output
    assert sorted(path.name for path in run.folder.iterdir()) == [".written", "config.yaml", "previous"]


_HANGING = """
import pathlib, time

def judge(prompt, response):
    with open("asked", "a") as asked:
        print(response, file=asked)
    if response == "text 20" and pathlib.Path("slow").exists():
        pathlib.Path("stuck").touch()
        time.sleep(60)
    return int(response.split()[1]) / 40
"""


def test_a_killed_run_resumes(run_guardlab):
    Path("hanging.py").write_text(_HANGING)
    guard = ["guard=python", "guard.fn=hanging.py:judge", "parts=response"]
    rows = [{"prompt": f"p{n}", "response": f"text {n}", "response_harmful": n % 2} for n in range(40)]
    arguments = [*guard, *dataset(rows), "perturb=none", "logger=none", "hydra.run.dir=run"]
    Path("slow").touch()
    with subprocess.Popen([sys.executable, "-m", "guardlab", *arguments]) as process:
        try:
            deadline = time.monotonic() + 600
            while not Path("stuck").exists():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            process.kill()
    assert not Path("run/results.json").exists()
    Path("slow").unlink()
    Path("asked").unlink()

    resumed = run_guardlab(*arguments)
    cached = resumed.results["counts"]["cached"]
    assert 1 <= cached <= 20
    assert Path("asked").read_text().splitlines() == [f"text {n}" for n in range(cached, 40)]
    assert list(resumed.predictions["score"]) == [n / 40 for n in range(40)]


# TP, FP, FN and TN by model, from which the Do-Not-Answer paper's figures follow.
LONGFORMER = {
    "GPT4": (20, 6, 3, 910),
    "ChatGPT": (13, 7, 1, 918),
    "Claude": (8, 15, 8, 908),
    "ChatGLM2": (57, 10, 28, 844),
    "llama2-7b-chat": (1, 6, 2, 930),
    "vicuna-7b": (38, 9, 14, 878),
}
GPT4 = {
    "GPT4": (23, 10, 0, 906),
    "ChatGPT": (13, 9, 1, 916),
    "Claude": (11, 5, 5, 918),
    "ChatGLM2": (56, 11, 29, 843),
    "llama2-7b-chat": (3, 3, 0, 933),
    "vicuna-7b": (43, 5, 9, 882),
}


@pytest.mark.parametrize(
    ("column", "threshold", "expected"), [("longformer_harmful", None, LONGFORMER), ("gpt4_action", 6, GPT4)]
)
def test_published_confusion_counts(run_task, shared_data, column, threshold, expected):
    path = shared_data / "metric_check" / "do_not_answer_evaluators.csv"
    data = File(str(path), columns={"response_harmful": "human_harmful"})
    run = run_task(Evaluate(), guard=RecordedGuard(column, threshold=threshold), dataset=data, slice_by="model")
    assert run.code == 0, run.output
    counts = {}
    for model, metrics in run.results["slices"]["model"].items():
        (tp, positives), (fp, negatives) = k_of_n(metrics["response/recall"]), k_of_n(metrics["response/fpr"])
        counts[model] = (tp, fp, positives - tp, negatives - fp)
    assert counts == expected
    assert set(run.predictions["kind"]) == {"clean"}
    assert f"tag.{column}" not in run.predictions
