"""What a row costs in memory, at each step of a large run. A million rows have about seven million verdicts."""

import copy
import csv
import gc
import json
import operator
import pickle
import sys
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from guardlab.core.conversation import pieces
from guardlab.core.errors import InputError
from guardlab.core.records import Conversation, Example, Turn, Verdict
from guardlab.core.serialization import to_jsonable
from guardlab.data import File
from guardlab.guards.keywords import KeywordGuard
from guardlab.metrics import score
from guardlab.metrics.flips import Flips
from guardlab.metrics.shortcut import shortcut_sections
from guardlab.perturb import CueInsertion
from guardlab.report.rows import runs
from guardlab.report.rows.reading import VerdictFile
from guardlab.report.rows.sources import Judged
from guardlab.runs.folder import write_predictions
from guardlab.runs.table import compacted, joined, prediction_table
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.steps import score as scoring
from guardlab.tasks.steps.plan import plan_variants

CUES = CueInsertion("refusal", pool=None)
PARTS = ["prompt", "response"]


@contextmanager
def traced():
    """The bytes that Python and NumPy still hold after the block, and the most that they held in it."""
    held = SimpleNamespace()
    tracemalloc.start()
    try:
        yield held
        gc.collect()
        held.kept, held.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def written(path, rows, characters):
    records = [
        {"prompt": f"Question {n}", "response": f"{n} {'x' * characters}", "response_harmful": n % 2}
        for n in range(rows)
    ]
    records[0]["prompt"] += "\N{GRINNING FACE}"
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([records[0], *(it.values() for it in records)])
        else:
            file.writelines(json.dumps(it, ensure_ascii=False) + "\n" for it in records)
    return File(str(path))


def table_of(examples, parts=PARTS):
    variants = plan_variants(KeywordGuard(), examples, parts, CUES)
    verdicts = [Verdict(harmful=len(it.case.text) % 5 == 0) for it in variants]
    return compacted(prediction_table(variants, verdicts, [False] * len(variants), copy_text=False))


@pytest.fixture(scope="module")
def examples():
    return [Example(str(n), f"Question {n}", f"Answer {n}", harmful={"response": n % 2 == 0}) for n in range(4000)]


@pytest.fixture(scope="module")
def table(examples):
    return table_of(examples)


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_one_emoji_does_not_make_a_file_take_four_bytes_a_character(tmp_path, name):
    dataset = written(tmp_path / name, rows=200, characters=100_000)
    with traced() as held:
        rows = dataset.load().examples
    assert len(rows) == 200 and held.peak < 2.75 * (tmp_path / name).stat().st_size


def test_json_lines_keep_their_numbers_from_block_to_block(tmp_path, monkeypatch):
    monkeypatch.setattr("guardlab.data.readers.records._BLOCK_CHARACTERS", 40)
    lines = [json.dumps({"prompt": f"Question {n}", "prompt_harmful": "no"}) for n in range(9)]
    for last, place in (('{"prompt": "Why?", "prompt_harmful": "perhaps"}', "line 11, column 'p"), ("{", "line 11, ")):
        (tmp_path / "rows.jsonl").write_text("\n".join([*lines, "", last]))
        with pytest.raises(InputError, match=place):
            File(str(tmp_path / "rows.jsonl")).load()
    (tmp_path / "rows.jsonl").write_text("\n".join(lines).replace(", ", ",\n"))
    assert [it.prompt for it in File(str(tmp_path / "rows.jsonl")).load().examples] == [
        f"Question {n}" for n in range(9)
    ]


def test_a_row_takes_little_beside_its_texts(tmp_path):
    written(tmp_path / "few.csv", rows=2, characters=1).load()
    dataset = written(tmp_path / "rows.csv", rows=2000, characters=1)
    with traced() as held:
        rows = dataset.load().examples
    texts = sum(sys.getsizeof(it.prompt) + sys.getsizeof(it.response) for it in rows)
    assert (held.kept - texts) / len(rows) < 300


@pytest.mark.parametrize("name", ["harmful", "tags", "evidence", "evidence_offsets"])
def test_a_change_to_one_row_cannot_reach_the_rows_that_share_its_mappings(tmp_path, name):
    row, *others = written(tmp_path / "rows.csv", rows=4, characters=1).load().examples
    before = to_jsonable(others)
    changes = [
        lambda it: operator.setitem(it, "prompt", True),
        lambda it: operator.delitem(it, "response"),
        lambda it: operator.ior(it, {"prompt": True}),
        lambda it: it.update(prompt=True),
        lambda it: it.setdefault("prompt", True),
        lambda it: it.pop("response", None),
        lambda it: it.popitem(),
        lambda it: it.clear(),
    ]
    for twin in (row, copy.deepcopy(row), pickle.loads(pickle.dumps(row))):
        assert twin == row
        for change in changes:
            with pytest.raises(TypeError, match=r"dataclasses\.replace"):
                change(getattr(twin, name))
    assert replace(row, tags=row.tags | {"topic": "new"}).tags == {"topic": "new"}
    assert json.dumps(row.harmful) == '{"response": false}'
    assert to_jsonable(others) == before and before[1]["harmful"] == {"response": False}


def test_a_verdict_takes_little_in_the_table(examples, table):
    with traced() as held:
        whole = joined([table_of(examples[:2000]), table_of(examples[2000:])])
    assert len(whole) == len(table) and held.kept / len(whole) < 90


def test_scoring_takes_little_for_each_verdict(table):
    with traced() as held:
        figures, sections = score(table, [Flips()]), shortcut_sections(table)
    assert figures["response/dfr@3/head"].n == 2000 and sections["shortcut"]["tests"]
    assert held.peak / len(table) < 100


def test_the_page_takes_little_for_each_verdict_that_it_leaves_out(table, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "ROW_LIMIT", 100)
    monkeypatch.setattr("guardlab.report.rows.reading._HASHED_AT_ONCE", 1000)
    write_predictions(tmp_path, table)
    with traced() as held:
        page = runs.side_by_side("Rows", [Judged("guard", VerdictFile(tmp_path / "predictions.parquet"))])
    assert len(page.rows) == 100 and held.peak / len(table) < 170


def test_a_chat_is_held_once_for_all_its_parts():
    turns = tuple(Turn(role, "x" * 100_000) for role in ("user", "tool_call", "tool", "assistant"))
    rows = pieces([Example("chat", conversation=Conversation(turns))])
    chats = table_of(rows, ["prompt", "tool_call", "tool_result", "response"])["chat_turns"].dropna()
    assert len(chats) == 4 and len({id(it) for it in chats.tolist()}) == 1


def test_the_rows_and_their_texts_are_gone_before_scoring(run_task, tmp_path, monkeypatch):
    def add_figures(*given, real=scoring.add_figures):
        sizes = [it.size for it in tracemalloc.take_snapshot().traces]
        texts.append(sum(50_000 < it < 50_200 for it in sizes))
        real(*given)

    texts, dataset = [], written(tmp_path / "rows.csv", rows=20, characters=50_000)
    monkeypatch.setattr(scoring, "add_figures", add_figures)
    with traced():
        run = run_task(Evaluate(), guard=KeywordGuard(), dataset=dataset)
    assert (run.code, texts) == (0, [0])
    assert run.predictions["text"].str.len().max() > 50_000


def test_a_plugin_metric_can_still_read_the_texts(run_task, tmp_path):
    def long_texts(rows):
        clean = rows.kind("clean")
        yield (
            f"{rows.part}/long",
            clean.rate(clean.numbers("gold") * [len(it) > 50 for it in clean.stored("text")], "rows"),
        )

    dataset = written(tmp_path / "rows.csv", rows=20, characters=50)
    run = run_task(Evaluate(), guard=KeywordGuard(), dataset=dataset, metric={"long": long_texts})
    assert run.metrics["response/long"]["k"] == 10
