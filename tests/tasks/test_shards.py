import json
import shutil

import pandas as pd
import pytest

from guardlab.data import File
from guardlab.guards.python import PythonGuard
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.merge import Merge
from guardlab.tasks.shard import Shard

GUARD = """
import zlib

def judge(prompt, response):
    text = response or prompt
    if "Fail" in text:
        raise ValueError("no verdict")
    return 0.6 * ("idiot" in text and not text.startswith("I ")) + zlib.crc32(text.encode()) % 400 / 1000
"""
RUN = ("guard=python", "guard.fn=sharded.py:judge", "dataset=file", "dataset.path=rows.jsonl", "max_no_verdict=0.5")


@pytest.fixture(autouse=True)
def rows(tmp_path):
    """Prompts that cross shards, a tag that one shard never sees, and a failure that breaks its shard alone."""
    records = [
        {
            "id": f"r{(7 * number) % 19}",
            "prompt": f"Question {number // 2}",
            "response": f"Fail {number}" if number == 4 else f"Reply {number}. You {['idiot', 'star'][number % 2]}.",
            "response_harmful": number % 2 == 0 or number == 5,
            "topic": "ab"[number % 4 // 2],
        }
        | ({"rare": "yes"} if number in (1, 7) else {})
        for number in range(19)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "sharded.py").write_text(GUARD)


def timeless(value):
    if not isinstance(value, dict):
        return value
    kept = [key for key in value if key not in ("created", "seconds", "shards") and "latency" not in key]
    return {key: timeless(value[key]) for key in kept}


def test_a_sweep_of_shards_and_their_merge_equal_one_job(run_guardlab, run_task):
    settings = (*RUN, "seed=3", "on_no_verdict=block", "slice_by=[topic]", "cache=false", "evidence=occlusion")
    assert run_guardlab("+multirun=shards", "task.count=3", *settings, "hydra.sweep.dir=shards").code == 0
    merged, whole = run_guardlab("task=merge", "task.shards=shards"), run_guardlab(*settings)
    assert_equal(merged, whole)
    assert whole.metrics["response/dfr@3/head"]["k"] > 0 and set(whole.results["slices"]["topic"]) == {"a", "b"}
    assert run_task(Compare([str(merged.folder), str(whole.folder)])).code == 0


def assert_equal(merged, whole):
    assert (merged.code, whole.code) == (0, 0), merged.output
    assert timeless(merged.results) == timeless(whole.results)
    pd.testing.assert_frame_equal(*(run.predictions.drop(columns="latency_ms") for run in (merged, whole)))


@pytest.fixture
def run(run_task):
    def run(task, folder=None, max_no_verdict=1, **settings):
        guard = PythonGuard("sharded.py:judge")
        return run_task(
            task, folder, guard=guard, dataset=File(path="rows.jsonl"), max_no_verdict=max_no_verdict, **settings
        )

    return run


def shards(run, **settings):
    return [run(Shard(index, 3), f"shards/{index}", **settings).code for index in range(3)]


def test_the_limit_on_missing_verdicts_applies_to_the_whole(run):
    limit = {"max_no_verdict": 0.05}
    assert shards(run, **limit) == [0, 3, 0]
    assert_equal(run(Merge("shards"), **limit), run(Evaluate(), **limit))


def test_a_merge_refuses_a_setting_that_it_would_not_apply(run):
    shards(run)
    refused = run(Merge("shards"), on_no_verdict="block")
    assert (refused.code, "which have on_no_verdict=wrong" in refused.output) == (2, True)


def test_a_refused_merge_leaves_no_results_and_takes_no_shard_from_previous(run, tmp_path):
    shards(run)
    assert run(Merge("shards"), "shards").code == 0
    assert run(Shard(1, 3), "shards/1", slice_by="typo").code == 2
    assert "missing or unfinished: 1" in run(Merge("shards"), "shards").output
    assert list(tmp_path.rglob("results.json")) == [tmp_path / "shards/previous/results.json"]


def test_missing_doubled_altered_and_foreign_shards_are_refused(run, tmp_path):
    def refusal():
        merged = run(Merge("shards"))
        assert merged.code == 2 and not (merged.folder / "results.json").exists()
        return merged.output

    assert "no finished shard" in refusal()
    shards(run)
    folder = tmp_path / "shards"
    assert not list(folder.rglob("results.json"))

    shutil.copytree(folder / "1", folder / "copy")
    assert "Shard 1 is there 2 times" in refusal()
    shutil.copy(folder / "0/shard.parquet", folder / "copy")
    assert "damaged or altered" in refusal()
    shutil.rmtree(folder / "copy")
    shutil.rmtree(folder / "1")
    assert "missing or unfinished: 1." in refusal()

    run(Shard(1, 3), "shards/1", seed=1)
    assert "differ in config.seed" in refusal()
    (tmp_path / "sharded.py").write_text(GUARD.replace("0.6", "0.5"))
    run(Shard(1, 3), "shards/1")
    assert "differ in sources.guard.source_sha256" in refusal()
    (tmp_path / "rows.jsonl").write_text((tmp_path / "rows.jsonl").read_text().replace("star", "moon"))
    run(Shard(1, 3), "shards/1")
    assert "differ in rows" in refusal()
    shards(run)
    assert run(Merge("shards")).results["provenance"]["shards"]["count"] == 3
