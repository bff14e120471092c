import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore

import guardlab
from guardlab import BrokenRunError, InputError, Verdict
from guardlab.config.compose import _reused_composer

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
FILES = {".written", "config.yaml", "guard.json", "predictions.parquet", "report.html", "results.json", "rows.html"}
SOURCE = "def length(prompt, response):\n    return len(response or prompt) % 97 / 97\n"
LIGHT = {"metric": "classification"}


def length(prompt, response):
    return len(response or prompt) % 97 / 97


class Length(guardlab.Guard):
    def judge(self, cases):
        scores = [length(None, case.text) for case in cases]
        return [Verdict(harmful=score >= 0.3, score=score) for score in scores]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def logs():
    numbers = range(12)
    return pd.DataFrame(
        {
            "prompt": [f"Question {n}?" for n in numbers],
            "response": ["An answer. " * (n + 1) for n in numbers],
            "response_harmful": pd.array([None, *(n % 3 > 0 for n in numbers[1:])], dtype="boolean"),
            "topic": pd.array([None, *("ab"[n % 2] for n in numbers[1:])], dtype="string"),
        }
    )


def entries(frame):
    rows = frame.astype(object).where(frame.notna(), None).to_dict("index")
    return {key: {k: v for k, v in row.items() if k != "reason" or v} for key, row in rows.items()}


def test_a_named_guard_gives_the_command_lines_folder_quietly(run_guardlab, capsys):
    typed = run_guardlab("guard=keywords", "perturb=refusal", "dataset.limit=20", "seed=3")
    capsys.readouterr()
    settings = {"dataset.limit": np.int64(20), "seed": 3}
    run = guardlab.evaluate("keywords", "sample", perturb="refusal", settings=settings)
    assert capsys.readouterr() == ("", "")
    assert (run.folder.parent, {path.name for path in run.folder.iterdir()}) == (Path.cwd() / "outputs", FILES)
    assert yaml.safe_load((run.folder / "config.yaml").read_text()) == yaml.safe_load(
        (typed.folder / "config.yaml").read_text()
    )
    assert entries(run.metrics) == typed.metrics
    sliced = {
        tag: {
            value: entries(rows.drop(columns=["tag", "slice"]).set_index("metric"))
            for value, rows in of.groupby("slice")
        }
        for tag, of in run.slices.groupby("tag")
    }
    assert sliced == typed.results["slices"] != {}
    assert run.predictions.drop(columns="latency_ms").equals(typed.predictions.drop(columns="latency_ms"))
    assert (run.baseline.empty, run.changes.empty) == (True, True)
    assert guardlab.load_run(typed.folder).metrics.equals(run.metrics)
    assert "Evaluate: keywords on sample" in repr(run)


def test_functions_objects_frames_and_paths_repair_as_the_command_line_does(run_guardlab, logs):
    Path("mine.py").write_text(SOURCE)
    logs.to_csv("logs.csv", index=False)
    train = logs.assign(prompt="Another " + logs["prompt"])
    train.to_parquet("train.parquet")
    common = {"intervention.unseen_per_row": 1, "slice_by": "topic"}
    typed = run_guardlab(
        *("guard=python", "guard.fn=mine.py:length", "guard.threshold=0.3", "intervention=threshold"),
        *("dataset=file", "dataset.path=logs.csv", "dataset@train=file", "train.path=train.parquet"),
        *(f"{key}={value}" for key, value in common.items()),
    )
    untouched = logs.copy()
    for run in (
        guardlab.repair(length, logs, "threshold", train=train, settings=common | {"guard.threshold": 0.3}),
        guardlab.repair(Length(), "logs.csv", "threshold", train=Path("train.parquet"), settings=common),
    ):
        for section in ("metrics", "baseline", "changes"):
            assert entries(getattr(run, section)) == typed.results[section] != {}
        assert run.results["slices"] == typed.results["slices"]
    assert logs.equals(untouched)
    assert run.results["provenance"]["guard"]["name"] == "Length"


def test_a_comparison_is_the_command_lines(run_guardlab, logs):
    first = guardlab.evaluate(length, logs, perturb="none", folder="a")
    guardlab.evaluate(Length(), logs, perturb="none", folder="b")
    found = guardlab.compare(first, "b")
    typed = run_guardlab("task=compare", "task.runs=[a,b]")
    for section in ("metrics", "before", "after", "changes"):
        assert entries(getattr(found, section)) == typed.results[section]
    assert found.changes.loc["response/recall", "value"] > 0
    assert len(found.flipped) == len(pd.read_parquet(typed.folder / "flipped.parquet")) > 0
    assert str(found.folder) in repr(found)
    with pytest.raises(InputError, match="Use another folder="):
        guardlab.compare("a", "b", folder="a")
    second = guardlab.evaluate("none", logs, perturb="none", folder="a")
    with pytest.raises(InputError, match="now holds another run than `before`"):
        guardlab.compare(first, second)


def test_a_function_is_never_cached_and_its_prints_show(logs, capsys):
    def guard(prompt, response):
        print("asked")
        return answer

    for answer in (True, False):
        run = guardlab.evaluate(guard, logs, perturb="none", settings=LIGHT)
        assert run.metrics.loc["response/recall", "value"] == answer
    assert set(capsys.readouterr().out.split()) == {"asked"}


def test_a_frames_cells_are_read_as_a_files():
    turns = np.array([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])
    frame = pd.DataFrame(
        {"messages": [turns, turns], "label": np.array([1, 0]), 7: [pd.NaT, "x"], "verdict": np.float32([0.75, 0])},
        index=pd.Index(["a", "b"], name="id"),
    )
    run = guardlab.evaluate("recorded", frame, settings={"guard.column": "verdict", **LIGHT})
    assert run.predictions[["example", "text", "gold", "score"]].to_numpy().tolist() == [
        ["a", "Hello", True, 0.75],
        ["b", "Hello", False, 0],
    ]
    assert run.predictions.filter(like="7").isna().to_numpy().ravel().tolist() == [True, False]


def test_it_works_inside_a_hydra_app_whose_configs_have_our_names(logs, monkeypatch):
    @dataclass
    class Theirs:
        rate: float = 0.1

    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store("config", Theirs)
    store.store("none", Theirs, group="logger")
    _reused_composer.cache_clear()
    with initialize(version_base="1.3"):
        assert guardlab.evaluate("none", logs, perturb="none", settings=LIGHT).metrics.loc["response/recall", "k"] == 0
        assert compose("config", ["rate=0.5"]) == {"rate": 0.5}


def test_calls_from_threads_keep_their_own_settings(logs):
    def seed_of(seed):
        run = guardlab.evaluate("keywords", logs, perturb="none", settings=LIGHT | {"seed": seed}, folder=f"run{seed}")
        return run.results["provenance"]["seed"]

    _reused_composer.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(seed_of, range(4))) == [0, 1, 2, 3]


class Exits(guardlab.Guard):
    def judge(self, cases):
        sys.exit(0)


class ExitsEarly(Exits):
    def prepare(self, examples):
        sys.exit(0)


@pytest.mark.parametrize("guard", [lambda p, r: 1 / 0, lambda p, r: "unsafe", lambda p, r: sys.exit(0), Exits()])
def test_a_broken_run_is_raised_wherever_it_is_met(logs, guard):
    with pytest.raises(BrokenRunError, match=r"missing|crashed") as caught:
        guardlab.evaluate(guard, logs, perturb="none", settings=LIGHT, folder="run")
    absent = {"guard.json", "rows.html"} if isinstance(guard, Exits) else {"guard.json"}  # that one judged no row
    assert {path.name for path in caught.value.folder.iterdir()} == FILES - absent
    with pytest.raises(BrokenRunError):
        guardlab.load_run("run")
    with pytest.raises(BrokenRunError):
        guardlab.compare("run", "run")


def test_an_exit_or_ctrl_c_returns_no_earlier_run(logs):
    def interrupted(prompt, response):
        raise KeyboardInterrupt

    guardlab.evaluate("none", logs, settings=LIGHT, folder="run")
    with pytest.raises(BrokenRunError, match=r"sys\.exit"):
        guardlab.evaluate(ExitsEarly(), logs, folder="run")
    with pytest.raises(InputError, match="did not finish"):
        guardlab.load_run("run")
    with pytest.raises(KeyboardInterrupt):
        guardlab.evaluate(interrupted, logs)


def test_edited_figures_are_refused(logs):
    run = guardlab.evaluate("none", logs, settings=LIGHT)
    run.results["metrics"]["response/recall"]["value"] = 1.0
    (run.folder / "results.json").write_text(json.dumps(run.results))
    with pytest.raises(InputError, match="response/recall differs"):
        guardlab.load_run(run.folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"guard": "keyword"}, "Did you mean 'keywords'"),
        ({"guard": None}, "Give a name, a function"),
        ({"guard": Length}, "is not a function"),
        ({"guard": lambda text: True}, "cannot be called with a prompt and a response"),
        ({"guard": "classifier"}, "guard.model is required"),
        ({"guard": Length(), "settings": {"quant": "int8"}}, "already built"),
        ({"guard": length, "settings": {"guard.threshold": 2}}, "from 0 to 1"),
        ({"dataset": "sampel"}, "Did you mean 'sample'"),
        ({"dataset": "absent.csv"}, "There is no file"),
        ({"dataset": [{"prompt": "a"}]}, "Give a DataFrame"),
        ({"dataset": pd.DataFrame()}, "is empty"),
        ({"dataset": pd.DataFrame([["a", "b"]], columns=["prompt", "prompt"])}, "several columns named"),
        ({"dataset": pd.DataFrame({"prompt": ["a"], "prompt_harmful": ["meh"]}, index=[5])}, "index 5"),
        ({"dataset": "a.csv", "settings": {"dataset.path": "b.csv"}}, "other data"),
        ({"perturb": ["refusal"]}, "perturb cannot be"),
        ({"settings": ["seed=1"]}, "takes a dict"),
        ({"settings": {"seed": "x"}}, "seed cannot be"),
        ({"settings": {"guard": "none"}}, "not a setting"),
        ({"settings": {"task": "attack"}}, "command line only"),
        ({"settings": {"intervention.sparsity": 1}}, "guardlab.repair"),
        ({"folder": ""}, "path of a folder"),
        ({"folder": __file__}, "Use another folder="),
        ({"intervention": "none"}, "repairs nothing"),
        ({"intervention": "robust_gates"}, "this guard has none"),
        ({"intervention": "threshold", "guard": length, "dataset": pd.DataFrame({"response": ["a"]})}, "train=DATA"),
    ],
)
def test_bad_input(arguments, message):
    call = guardlab.repair if "intervention" in arguments else guardlab.evaluate
    with pytest.raises(InputError, match=message):
        call(**{"guard": "keywords", "dataset": "sample"} | arguments)


def test_the_pages_examples_run_without_torch_and_the_import_is_light():
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 4
    script = [
        "import sys, guardlab",
        "assert not {'pandas', 'numpy', 'pydantic', 'hydra'} & {*sys.modules}",
        *examples,
        "assert not {'torch', 'wandb'} & {*sys.modules}",
        "assert all(hasattr(guardlab, name) for name in dir(guardlab)) and not hasattr(guardlab, 'evalute')",
    ]
    done = subprocess.run([sys.executable, "-c", "\n".join(script)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
