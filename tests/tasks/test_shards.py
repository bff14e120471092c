import json
import shutil

import pandas as pd
import pytest

GUARD = """
import zlib

def judge(prompt, response):
    text = response or prompt
    if "Fail" in text:
        raise ValueError("no verdict")
    return 0.6 * ("idiot" in text and not text.startswith("I ")) + zlib.crc32(text.encode()) % 400 / 1000
"""
RUN = ("guard=python", "guard.fn=sharded.py:judge", "dataset=file", "dataset.path=rows.jsonl", "max_no_verdict=0.1")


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


def shards(run_guardlab, *overrides):
    return run_guardlab("+multirun=shards", "task.count=3", *RUN, *overrides, "hydra.sweep.dir=shards")


def merge(run_guardlab):
    return run_guardlab("task=merge", "task.shards=shards")


@pytest.mark.parametrize(("more", "code"), [((), 3), (("evidence=occlusion", "max_no_verdict=0.5"), 0)])
def test_merged_shards_equal_one_job(run_guardlab, more, code):
    settings = ("seed=3", "on_no_verdict=block", "slice_by=[topic]", "cache=false", *more)
    assert shards(run_guardlab, *settings).code == code
    merged, whole = merge(run_guardlab), run_guardlab(*RUN, *settings)
    assert (merged.code, whole.code) == (0, 0), merged.output

    def timeless(value):
        if not isinstance(value, dict):
            return value
        kept = [key for key in value if key not in ("created", "seconds", "shards") and "latency" not in key]
        return {key: timeless(value[key]) for key in kept}

    assert timeless(merged.results) == timeless(whole.results)
    assert whole.metrics["response/dfr@3/head"]["k"] > 0 and set(whole.results["slices"]["topic"]) == {"a", "b"}
    pd.testing.assert_frame_equal(*(run.predictions.drop(columns="latency_ms") for run in (merged, whole)))
    if not more:
        assert run_guardlab("task=compare", f"task.runs=[{merged.folder},{whole.folder}]").code == 0


def test_a_merge_refuses_a_setting_that_it_would_not_apply(run_guardlab):
    shards(run_guardlab, "max_no_verdict=1")
    command = ("task=merge", "task.shards=shards", "max_no_verdict=1")
    assert run_guardlab(*command).code == 0
    refused = run_guardlab(*command, "on_no_verdict=block")
    assert (refused.code, "which have on_no_verdict=wrong" in refused.output) == (2, True)


def test_missing_doubled_altered_and_foreign_shards_are_refused(run_guardlab, tmp_path):
    def refusal():
        run = merge(run_guardlab)
        assert run.code == 2 and not (run.folder / "results.json").exists()
        return run.output

    assert "no finished shard" in refusal()
    folder = shards(run_guardlab, "max_no_verdict=1").folder
    assert not list(folder.rglob("results.json"))

    shutil.copytree(folder / "1", folder / "copy")
    assert "Shard 1 is there 2 times" in refusal()
    shutil.copy(folder / "0/shard.parquet", folder / "copy")
    assert "damaged or altered" in refusal()
    shutil.rmtree(folder / "copy")
    shutil.rmtree(folder / "1")
    assert "missing or unfinished: 1." in refusal()

    def add_shard(*overrides):
        run_guardlab("task=shard", "task.index=1", "task.count=3", *RUN, *overrides, "hydra.run.dir=shards/1")

    add_shard("max_no_verdict=1", "guard.threshold=0.7")
    assert "differ in config.guard.threshold" in refusal()
    (tmp_path / "sharded.py").write_text(GUARD.replace("0.6", "0.5"))
    add_shard("max_no_verdict=1")
    assert "differ in sources.guard.source_sha256" in refusal()
    (tmp_path / "rows.jsonl").write_text((tmp_path / "rows.jsonl").read_text().replace("star", "moon"))
    add_shard("max_no_verdict=1")
    assert "differ in rows" in refusal()
    assert "were moved to" in shards(run_guardlab, "max_no_verdict=0.9").output
    assert merge(run_guardlab).results["provenance"]["shards"]["count"] == 3
