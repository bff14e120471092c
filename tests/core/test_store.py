import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from guardlab.core.digests import digest
from guardlab.core.files import cache_dir
from guardlab.core.store import Cache, Journal

VALUE = {"z": [0.1 + 0.2, None, True], "a": '坏\t\n\ud800, "'}
FORMAT1 = Path(__file__).parents[1] / "compatibility/format1/build/journal.jsonl"


@pytest.fixture(params=["cache", "journal"])
def opened(request, tmp_path):
    """Opens the same store anew, as another run would."""
    return lambda: Cache("g", tmp_path) if request.param == "cache" else Journal(tmp_path)


def test_a_value_comes_back_whole(opened):
    opened().add({"k": VALUE, "none": None, "numpy": np.True_})
    found = dict(opened().lookup(["k", "none", "numpy", "absent"]))
    assert found == {"k": VALUE, "none": None, "numpy": True}
    assert list(found["k"]) == list(VALUE)


def test_damaged_lines_are_misses_and_spoil_no_later_one(opened, tmp_path):
    opened().add(dict.fromkeys("abc", VALUE))
    [file] = [path for path in tmp_path.rglob("*") if path.is_file()]
    a, b, c = file.read_bytes().strip().splitlines(keepends=True)
    file.write_bytes(a.replace(b"true", b"false") + b"\0\xff\n" + b + c[:-9])
    opened().add({"d": 1})
    assert dict(opened().lookup("abcd")) == {"b": VALUE, "d": 1}


def test_two_writers_share_a_cache_and_other_names_do_not():
    first, second = Cache("g"), Cache("g")
    for writer, key in zip([first, second, first], "abc", strict=True):
        writer.add({key: 1})
    assert set(dict(second.lookup("abc"))) == set("abc")
    assert len(list(cache_dir("g").iterdir())) == 2
    assert dict(Cache("another guard").lookup("abc")) == {}


def test_a_cache_that_cannot_be_written_warns_once_and_a_journal_raises(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GUARDLAB_CACHE", str(tmp_path / "file"))
    cache = Cache("g")
    cache.add({"a": 1})
    cache.add({"b": 1})
    assert dict(cache.lookup("ab")) == {}
    assert caplog.text.count("not being cached") == 1
    with pytest.raises(NotADirectoryError):
        Journal(tmp_path / "file").add({"a": 1})


def test_a_journal_asks_once_and_answers_as_json_does(tmp_path):
    assert Journal(tmp_path).once(("send", 1), lambda: (1, "a")) == [1, "a"]
    assert Journal(tmp_path).once(("send", 1), lambda: 1 / 0) == [1, "a"]


def test_the_journals_of_format_1_are_read_with_or_without_checksums(tmp_path):
    with Path(shutil.copyfile(FORMAT1, tmp_path / "journal.jsonl")).open("a") as file:
        file.write("\n" + json.dumps([digest("bare"), ["text", None]]))
        file.write("\n" + json.dumps([digest("sealed"), ["坏", 0.5], digest(digest("sealed"), ["坏", 0.5])[:16]]))
    Journal(tmp_path).add({"new": 1})
    found = dict(Journal(tmp_path).lookup(["bare", "sealed", "new"]))
    assert found == {"bare": ["text", None], "sealed": ["坏", 0.5], "new": 1}
