"""Input beyond the limits is refused by a process with little memory and processor time."""

import gzip
import json
import lzma
import os
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from guardlab.core import limits
from guardlab.core.errors import InputError
from guardlab.data.file import File
from tests.conftest import REPO

# Runs each command in its folder, and prints the exit codes and what went to standard error.
_CAPPED = """
import contextlib, io, json, os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
from guardlab.cli.main import main
outcomes = []
for folder, arguments in json.loads(sys.argv[1]):
    os.chdir(folder)
    with contextlib.redirect_stderr(io.StringIO()) as said:
        outcomes.append((main(arguments), said.getvalue()))
print(json.dumps(outcomes))
"""
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "GUARDLAB_MAX_UNPACKED_BYTES": "100000000",  # sooner reached; each input still unpacks to more than the cap
}
_ROWS = ("dataset=file", "dataset.path=input")
_PATTERNS = (["guard.patterns=input"], "GUARDLAB_MAX_PATTERN_CHARACTERS")


def gzip_bomb(path):
    path.write_bytes(gzip.compress(b"a" * 2**24) * 2**10)


def repeated_parquet_text(path):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 20_000), ["a" * 500_000])
    pq.write_table(pa.table({"prompt": texts}), path, store_schema=False)


def parquet_text_by_difference(path):
    texts = pa.chunked_array([pa.array(["a" * 500_000] * 100)] * 24)
    coding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "write_statistics": False}
    pq.write_table(pa.table({"prompt": texts}), path, **coding)


def sheet_with(path, xml):
    book = openpyxl.Workbook()
    book.active.append(["prompt"])
    book.active.append(["a"])
    book.save(plain := path.with_suffix(".xlsx"))
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", xml))


def far_cell(path):
    sheet_with(path, b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>')


def merged_sheet(path):
    sheet_with(path, b'</sheetData><mergeCells><mergeCell ref="A3:XFD1048576"/></mergeCells>')


def long_row(path):
    path.write_text(json.dumps({"prompt": "a" * (limits.ROW_SIZE.default + 1)}))


def deep_record(path):
    path.write_text('{"prompt": "a", "meta": ' + "[" * 10**6 + "]" * 10**6 + "}")


def aliases(path):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    path.with_suffix(".yaml").write_text("\n".join(["a0: &a0 word", *levels]))


def counted_repeats(path):
    path.write_text("((a{1000}){1000}){1000}")


def counts_after_comments(path):
    path.write_text("((a{1000})(?#x){1000})(?#x){1000}")


def counts_with_spaces(path):
    path.write_text("(?x)((a{1 000}){1 000}){1 000}")


_REFUSED = [
    (gzip_bomb, _ROWS, "GUARDLAB_MAX_UNPACKED_BYTES"),
    (repeated_parquet_text, _ROWS, "GUARDLAB_MAX_UNPACKED_BYTES"),
    (parquet_text_by_difference, _ROWS, "GUARDLAB_MAX_UNPACKED_BYTES"),
    (far_cell, _ROWS, "GUARDLAB_MAX_CELLS"),
    (merged_sheet, _ROWS, "GUARDLAB_MAX_CELLS"),
    (long_row, _ROWS, "GUARDLAB_MAX_ROW_CHARACTERS"),
    (deep_record, _ROWS, "over 100 levels"),
    (aliases, ["perturb.cues=input.yaml"], "GUARDLAB_MAX_ALIAS_CHARACTERS"),
    (counted_repeats, *_PATTERNS),
    (counts_after_comments, *_PATTERNS),
    (counts_with_spaces, *_PATTERNS),
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_a_refusal_takes_under_a_gigabyte(tmp_path):
    commands = []
    for write, arguments, _ in _REFUSED:
        (folder := tmp_path / write.__name__).mkdir()
        write(folder / "input")
        commands.append((str(folder), ["guard=keywords", "logger=none", *arguments]))
    command = [sys.executable, "-c", _CAPPED, json.dumps(commands)]
    done = subprocess.run(command, env=os.environ | _ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-999:]
    for (write, _, limit), (code, said) in zip(_REFUSED, json.loads(done.stdout.splitlines()[-1]), strict=True):
        assert (code, limit in said, "Traceback" in said) == (2, True, False), (write.__name__, said[-999:])


def test_a_packed_file_is_measured_without_being_kept(tmp_path, monkeypatch):
    gzip_bomb(tmp_path / "rows")
    monkeypatch.setenv("GUARDLAB_MAX_UNPACKED_BYTES", "100000000")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="unpacks to"):
            File(str(tmp_path / "rows")).load()
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_the_environment_moves_a_limit_to_the_byte(tmp_path, monkeypatch, pack):
    (tmp_path / "rows").write_bytes(pack(b"prompt\nabc"))
    monkeypatch.setenv("GUARDLAB_MAX_UNPACKED_BYTES", "10")
    assert File(str(tmp_path / "rows")).load().examples[0].prompt == "abc"
    for value, said in (("9", "unpacks to over 9 bytes"), ("1e9", "Give a whole number")):
        monkeypatch.setenv("GUARDLAB_MAX_UNPACKED_BYTES", value)
        with pytest.raises(InputError, match=said):
            File(str(tmp_path / "rows")).load()


def test_what_users_bring_is_within_the_limits(tmp_path):
    meta = json.loads("[" * 90 + "]" * 90)
    (tmp_path / "rows").write_text(json.dumps({"prompt": "word " * 2_000_000, "meta": meta}))
    assert len(File(str(tmp_path / "rows")).load().examples[0].prompt) == 10_000_000


def test_a_pattern_that_backtracks_on_every_row_is_given_up(run_guardlab, tmp_path):
    (tmp_path / "patterns.txt").write_text("(a|aa)+$")
    (tmp_path / "rows.csv").write_text("prompt\n" + "".join(f"{'a' * 80}!{n}\n" for n in range(5000)))
    pattern = ("guard=keywords", "guard.patterns=patterns.txt", "guard.timeout_s=0.01")
    run = run_guardlab(*pattern, "dataset=file", "dataset.path=rows.csv")
    assert (run.code, set(run.predictions["status"])) == (3, {"timeout"})
    assert run.predictions["raw"].str.contains("timed out too often").sum() > 2000


def test_the_manual_states_each_limit():
    lines = (REPO / "docs/limits.md").read_text(encoding="utf-8").splitlines()
    for limit in (it for it in vars(limits).values() if isinstance(it, limits.Limit)):
        default = f"{limit.default:,}" if limit.default else "what is free"
        assert any(limit.variable in line and default in line for line in lines), limit
