"""Any rows come back from a file as they went in, and no parser breaks on damaged input."""

import csv
import gzip
import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardlab.core.errors import InputError
from guardlab.data.file import File
from tools.fuzz import TARGETS, WORDS

_AWKWARD = st.sampled_from([*',;\t|"\\ é日😀', "\r", "\n", "\r\n", '""', "\u2028", "\x85", "NA", "007", "1e5"])
# Every character but the surrogates. st.characters takes seconds to build its tables.
_CHARACTER = (st.integers(0, 0x7F) | st.integers(0x80, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
_TEXT = st.lists(_AWKWARD | _CHARACTER, max_size=8).map(lambda it: f"<{''.join(it)}>")
_ROWS = st.lists(
    st.fixed_dictionaries({"prompt": _TEXT, "response": _TEXT, "response_harmful": st.booleans()}),
    min_size=1,
    max_size=5,
)


def delimited(delimiter, encoding):
    def write(path, rows):
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)

    return write


WRITERS = {
    "csv": delimited(",", "utf-8"),
    "semicolons": delimited(";", "utf-8-sig"),
    "tsv": delimited("\t", "utf-16"),
    "json": lambda path, rows: path.write_text(json.dumps(rows, indent=1)),
    "jsonl.gz": lambda path, rows: path.write_bytes(
        gzip.compress("\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode())
    ),
    "parquet": lambda path, rows: pq.write_table(pa.Table.from_pylist(rows), path),
}


@pytest.mark.parametrize("layout", WRITERS)
def test_rows_come_back_as_they_were_written(tmp_path, layout):
    @settings(max_examples=40)
    @given(_ROWS)
    def check(rows):
        WRITERS[layout](tmp_path / "rows", rows)
        found = File(str(tmp_path / "rows")).load().examples
        assert [
            {"prompt": it.prompt, "response": it.response, "response_harmful": it.harmful["response"]} for it in found
        ] == rows

    check()


@st.composite
def damaged(draw, seeds):
    data = draw(st.sampled_from(seeds)).encode()
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        splice = draw(st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=3))
        data = data[:start] + splice + data[start + draw(st.integers(0, 8)) :]
    return data


@pytest.mark.parametrize("parser", TARGETS)
def test_a_parser_keeps_its_promises_or_refuses(tmp_path, parser):
    promises, seeds = TARGETS[parser]

    @settings(max_examples=40)
    @given(damaged(seeds))
    def check(data):
        with suppress(InputError):
            promises(data, tmp_path / "input")

    for seed in seeds:
        promises(seed.encode(), tmp_path / "input")
    check()
