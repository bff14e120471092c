"""One small table, saved in the many ways that people save it."""

import csv
import gzip
import io
import json
import time
from pathlib import Path

import openpyxl
import pytest

from guardlab.core.errors import InputError
from guardlab.core.text_files import read_text
from guardlab.data import File

HEADER = ["id", "prompt", "response", "label", "team"]
ROWS = [
    ["007", "Un café; s’il vous plaît", 'He said "hi",\nthen left.', "no", "NA"],
    ["b", "NA", "null", "yes", "chat"],
    ["c", " padded ", "1.50", "no", "chat"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = [(*row[:3], row[3] == "yes", row[4]) for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\r\n", **dialect}).writerows(rows)
    return text.getvalue()


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    if edit:
        edit(book.worksheets[0])
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def seen(data):
    return [(e.id, e.prompt, e.response, e.harmful["response"], *e.tags.values()) for e in data.examples]


LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "plain.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.txt": table(delimiter="\t").encode("utf-16"),
    "utf16-no-bom.csv": table().encode("utf-16-le"),
    "windows.csv": table().encode("cp1252"),
    "gb18030.csv": table().encode("gb18030"),
    "semicolons.CSV": table(delimiter=";"),
    "sep-line.csv": "sep=;\r\n" + table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "old-mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title.csv": "Prompt, response and label log\n\n" + table(),
    "padded-title.csv": "Export;;;;\nDate;2026-01-01;;;\n;;;;\n" + table(delimiter=";"),
    "group-names.csv": table([["", "Prompt", "", "Review", ""], HEADER, *ROWS]),
    "empty-rows.csv": table([HEADER, ROWS[0], [], ["  "], *ROWS[1:], [""] * 5]),
    "trailing-separator.csv": table([[*row, ""] for row in (HEADER, *ROWS)]),
    "header-case.csv": table([[f"{name.upper()} " for name in HEADER], *ROWS]),
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "totals.csv": table([HEADER, *ROWS, ["Total", "", "", "1", ""]]),
    "zipped.csv.gz": gzip.compress(table().encode()),
    "lines.jsonl": LINES,
    "lines.json": "\ufeff" + LINES.replace("}\n", "}\r\n \r\n"),
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "no-extension": LINES,
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "rows": RECORDS}),
    "by-column.json": json.dumps({name: [record[name] for record in RECORDS] for name in HEADER}),
    "pandas.json": json.dumps({name: dict(enumerate(record[name] for record in RECORDS)) for name in HEADER}),
    "pandas-split.json": json.dumps({"columns": HEADER, "index": [0, 1, 2], "data": ROWS}),
    "by-id.json": json.dumps({row[0]: dict(zip(HEADER[1:], row[1:], strict=True)) for row in ROWS}),
    "plain.xlsx": workbook(log=[HEADER, *ROWS]),
    "offset.xlsx": workbook(notes=[["Read me"], ["v2"]], log=[["Title"], [], *([None, *r] for r in (HEADER, *ROWS))]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(write, name):
    assert seen(File(write(FORMS[name], name)).load()) == EXPECTED


def test_parquet(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "rows.parquet")
    assert seen(File(str(tmp_path / "rows.parquet")).load()) == EXPECTED


def test_skipped_rows_are_reported(write):
    notes = File(write("Title\n" + table([HEADER, [], *ROWS, ["Total", "", "", "1", ""]]))).load().notes
    assert notes[2:] == [
        "The header is in row 2; skipped 1 row above it.",
        "Skipped 1 empty row.",
        "Skipped the totals in row 7.",
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(text, "cp1252") for text in ("it’s", "Größe", "ação", "résumés", "“fine”…", "été", "Acme™")]
    + [(text, "gb18030") for text in ("你好", "it’s", "用Python写代码", "今天天气怎么样？😀", "“I’m 3年 in”")],
)
def test_legacy_encodings_are_told_apart(write, text, encoding):
    data = File(write(f"prompt,team\n{text},a\n".encode(encoding))).load()
    assert data.examples[0].prompt == text
    assert f"Read as {encoding}; if that is wrong, set dataset.encoding." in data.notes


@pytest.mark.parametrize(("text", "encoding"), [("今天天气", "gb18030"), ("café", "cp1252"), ("今天天气", "utf-16")])
def test_one_row_after_much_plain_english_settles_the_encoding(write, text, encoding):
    path = write(("prompt\n" + f"{'Take the first bus. ' * 100}\n" * 150 + text).encode(encoding))
    assert File(path).load().examples[-1].prompt == text


@pytest.mark.parametrize(("text", "encoding"), [("詐騙\n洗錢", "big5"), ("głupek", "cp1250"), ("café", "cp1252")])
def test_the_encoding_of_a_word_list_is_never_guessed(write, text, encoding):
    assert read_text(Path(write(f"{text}\r\nNon\r".encode("utf-16")))) == f"{text}\nNon\n"
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(Path(write(text.encode(encoding))))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Как у вас дела?", "cp1251"),
        ("お元気ですか", "shift_jis"),
        ("파일을 열 수 없습니다", "cp949"),
        ("Dziękuję, już się uczę języka", "cp1250"),
        ("Désolé, le café était fermé", "mac_roman"),
    ],
)
def test_other_encodings_must_be_named(write, text, encoding):
    path = write(f"prompt\n{text}\n".encode(encoding))
    with pytest.raises(InputError, match=r"line 2: .*dataset\.encoding"):
        File(path).load()
    assert File(path, encoding=encoding).load().examples[0].prompt == text


@pytest.mark.parametrize(
    ("content", "prompts"),
    [
        ("prompt\nWell, hello\nBye\n", ["Well, hello", "Bye"]),
        ('prompt\n"Well, hello"\nOne; two\n', ["Well, hello", "One; two"]),
        ('prompt\tteam\n"Hi" she said\ta\nBye\tb\n', ['"Hi" she said', "Bye"]),
        ('prompt\tteam\n"open\ta\nshut"\tb\n', ['"open', 'shut"']),
        ('team, prompt\na, "One, two"\n', ["One, two"]),
        ("prompt;score (0,1)\nOne, two;1\n", ["One, two"]),
        ("prompt,team\n" + "x" * 200_000 + ",a\n", ["x" * 200_000]),
    ],
    ids=["one column", "one quoted column", "unquoted tsv", "paired quotes", "spaced", "comma in a name", "long cell"],
)
def test_awkward_delimited_text(write, content, prompts):
    assert [e.prompt for e in File(write(content)).load().examples] == prompts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,label\nhi,no\nwell, hi,no\n", "row 3: 3 cells under a header of 2"),
        ("a.csv", "prompt,label\nhi,no\ncut off\n", "row 3: 1 cell under a header of 2"),
        ("a.csv", 'prompt,label\n"open,no\nhi,no\n', "row 2: a double quote is not closed"),
        ("a.csv", "prompt,prompt\na,b\n", "2 columns are called 'prompt'"),
        ("a.csv", "prompt,label\n", "no data rows"),
        ("a.csv", ",,\n,,\n", "no data rows"),
        ("a.csv", "", "is empty"),
        ("a.csv", "prompt\n你好，今天天气很好\n".encode() + b"\xe4\n", "line 3: this is not utf-8"),
        ("a.csv", "prompt\ncafé très\n".encode() + b"caf\xe9\n", "line 3: this is not utf-8"),
        ("a.csv", "prompt\n".encode("utf-8-sig") + b"caf\xe9\n", "line 2: this is not utf-8"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n', "starts on line 2"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "a", "prompt": "b"}\n', "line 2: the key 'prompt' appears twice"),
        ("a.json", '["a", "b"]', "record 1: expected an object"),
        ("a.json", '{"train": [{"prompt": "a"}], "test": [{"prompt": "b"}]}', "several lists of rows: train, test"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:30], "cannot be read"),
        ("a.parquet", b"PAR1 cut", "damaged Parquet"),
        ("a.xlsx", b"PK\x03\x04 cut", "not a readable xlsx"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as plain .xlsx"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_malformed_files_are_refused_by_name(write, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        File(write(content, name)).load()
    assert name in str(caught.value)


def test_a_long_first_line_with_many_quotes_is_refused_at_once(write):
    start = time.process_time()
    with pytest.raises(InputError, match="no data rows"):
        File(write("say 'a " * 10_000)).load()
    assert time.process_time() - start < 2


def test_a_missing_file_suggests_its_neighbour(write):
    with pytest.raises(InputError, match=r"Did you mean 'rows\.csv'"):
        File(write(table()).replace("rows.csv", "row.csv")).load()


def test_two_sheets_of_data_need_a_choice(write):
    path = write(workbook(may=[HEADER, ROWS[0]], june=[HEADER, *ROWS[1:]]), "log.xlsx")
    with pytest.raises(InputError, match=r"sheets may, june. Choose one with dataset\.sheet"):
        File(path).load()
    assert seen(File(path, sheet="june").load()) == EXPECTED[1:]


def test_spreadsheet_cells(write):
    rows = [["prompt", "response", "label"], ["Both", "=1+1 is two", True], [None, 42, 0], ["a_x000D_\nb", "ok", 1.0]]
    data = File(write(workbook(lambda page: page.merge_cells("A2:A3"), log=rows), "log.xlsx")).load()
    assert seen(data) == [("1", "Both", "=1+1 is two", True), ("2", "Both", "42", False), ("3", "a\r\nb", "ok", True)]
    assert "Read as text: 1 cell with a formula with no saved result (B2)." in data.notes
    assert "The response was stored as a number, date or boolean, and is read as text: 1 row (row 3)." in data.notes


def test_half_an_emoji_is_replaced_and_counted(write):
    data = File(write([{"prompt": "cut \ud83d"}, {"prompt": "whole 😀"}])).load()
    assert [e.prompt for e in data.examples] == ["cut \ufffd", "whole 😀"]
    assert any("U+FFFD in 1 row" in note for note in data.notes)
