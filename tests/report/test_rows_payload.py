"""What goes into rows.html. tests/servers/test_rows_page.py drives the page."""

import json
from collections import Counter

import pandas as pd
import pytest

from guardlab.core.privacy import holds_row_text
from guardlab.core.records import Turn
from guardlab.data import File
from guardlab.report.rows import RowSet, payload, write_rows
from guardlab.report.rows.payload import payload_of


def rows_with(outcomes, **columns):
    return pd.DataFrame({"id": map(str, range(len(outcomes))), "part": "response", "outcome": outcomes, **columns})


def column(data, name, table=None):
    return [data["pool"][code] for code in (table or data["rows"])["pooled"][name]]


def test_past_the_limit_every_failure_comes_first_and_keeps_its_verdict():
    rows = rows_with(["caught"] * 90 + ["missed"] * 9 + ["no verdict"]).set_axis(range(500, 600))
    scores = pd.DataFrame({"score": rows["id"].astype(float), "outcome": rows["outcome"]})[::-1]
    scores.loc[503, "outcome"] = "missed"  # by this guard alone
    data = payload_of(RowSet("", rows, {"a": scores}, left_out=7), limit=15)
    ids, [guard] = column(data, "id"), data["guards"]
    assert {"3", *map(str, range(90, 100))} < set(ids)
    assert [data[key] for key in ("size", "total", "failures", "all_failures")] == [15, 107, 10, 10]
    assert [float(ids[at]) for at in guard["rows"]] == guard["plain"]["score"]


@pytest.mark.parametrize("dtype", ["str", "category", "object"])
def test_a_common_failure_does_not_crowd_out_a_rare_one(dtype):
    rows = rows_with(["missed"] * 200 + ["false alarm"] * 2 + ["caught"] * 5).astype(dtype)
    data = payload_of(RowSet("", rows, failures_left_out=8), limit=10)
    assert Counter(column(data, "outcome")) == {"missed": 8, "false alarm": 2}
    assert (data["failures"], data["all_failures"], data["total"]) == (10, 210, 215)


def test_long_texts_lower_the_limit_and_none_is_cut(monkeypatch):
    monkeypatch.setattr(payload, "CHARACTER_LIMIT", 10_000)
    texts = [f"{at:1000}" for at in range(50)]
    data = payload_of(RowSet("", rows_with(["caught"] * 48 + ["missed"] * 2, text=texts)))
    assert 5 < data["size"] < 10 and data["failures"] == 2 and data["total"] == 50
    assert set(column(data, "text")) < set(texts)


def test_a_chat_and_a_text_are_stored_once():
    chat = [Turn("user", f"turn {at} of the chat.") for at in range(100)]
    rows = rows_with(["passed"] * 100, text=[it.content for it in chat], conversation="c", turn=range(1, 101))
    written = json.dumps(payload_of(RowSet("", rows, chats={"c": chat, "unused": [Turn("user", "elsewhere")]})))
    assert written.count("turn 7 of the chat.") == 1 and "elsewhere" not in written


def test_without_text_the_file_has_none_and_no_mark(tmp_path):
    names = ("prompt", "text", "altered", "inserted", "reply", "tag.comment", "tag.behavior")
    rows = rows_with(["missed"], **{name: f"canary{at}" for at, name in enumerate(names)}, gold_evidence=[["canary"]])
    rows = rows.assign(id="canary@example.com", conversation="canary@example.com", **{"tag.language": "Frisian"})
    said = pd.DataFrame({"raw": "canary", "explanation": "canary", "evidence": [["canary"]], "score": float("inf")})
    for with_text in (True, False):
        chats = {"canary@example.com": [Turn("user", "canary")]}
        write_rows(RowSet("", rows, {"a": said}, chats, with_text=with_text), path := tmp_path / "rows.html")
        assert (b"canary" in path.read_bytes()) == holds_row_text(path) == with_text
        assert b"Frisian" in path.read_bytes()


def test_an_export_still_loads_after_its_header_was_retyped(tmp_path):
    (path := tmp_path / "rows.csv").write_text("ID,Prompt,Prompt Harmful,Output,Guardlab Export\n7,'=1+1,TRUE,2,1\n")
    [example] = File(path=str(path)).load().examples
    assert (example.id, example.prompt, example.response, example.harmful) == ("7", "=1+1", None, {"prompt": True})
