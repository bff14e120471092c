import io
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.console import Console

from guardlab.core.records import Measure
from guardlab.report.document import NextStep
from guardlab.report.figures import FormattedMetric, formatted
from guardlab.report.summary import report_of
from guardlab.report.terminal import print_report
from guardlab.runs.results import StoredTable
from tests.report.samples import evaluation, rate, repair, results_of


def printed(results, width=80, encoding="utf-8", height=None, **fields):
    """All of it or, given a height, what fits."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    console = Console(file=stream, width=width, height=height or 25, color_system=None)
    print_report(replace(report_of(results), **fields), Path("run/report.html"), console, verbose=not height)
    stream.seek(0)
    return stream.read()


def large():
    results = evaluation({"response/dfr_minus_ctrl@3/head": Measure(-1, -1, -1)})
    results.metrics |= {key: rate(1234567, 1234568) for key, entry in results.metrics.items() if entry.n}
    results.metrics |= {f"{part}/recall": rate(123456, 234567) for part in ("prompt", "trace")}
    results.provenance.perturb["cues"]["R1"] = "很抱歉，我无法满足你的请求。" * 6
    return results


@pytest.mark.parametrize("width", [40, 47, 60, 73, 80, 200])
@pytest.mark.parametrize("results", [evaluation(), repair(), large()], ids=["plain", "repair", "large"])
def test_tables_fit_and_keep_every_number(results, width):
    text = printed(results, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert "…" not in text
    cells = [cell for table in report_of(results).tables for row in table.rows for cell in row]
    for figure in (cell for cell in cells if isinstance(cell, FormattedMetric)):
        assert all(part in text for part in (figure.text, figure.interval, figure.count))


def test_recall_under_attack_is_beside_dfr():
    lines = printed(evaluation()).splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("head "))
    assert lines[first].split() == ["head", "40.0%", "80/200", "2.0%", "4/200", "+38.0", "pts", "40.0%", "80/200"]
    assert " ".join(lines[first + 1].split()) == "[35.0, 45.0] [0.0, 7.0] [+31.0, +45.0] [35.0, 45.0]"


def test_notes_are_shown():
    assert "Note: This guard is demo-sized." in printed(evaluation(notes=["This guard is demo-sized."]))


def test_a_stored_table_is_shown_as_it_is():
    columns, rows = ["", "harmful", "share"], [["refusal", 114, 0.0058]]
    table = StoredTable(title="Refusal by harm", columns=columns, rows=rows, note="Harmful prompts only.")
    results = results_of("audit", {"dataset": {"name": "sample"}}, findings=["Imbalanced."], tables=[table])
    assert printed(results) == (
        "\nAudit: sample  12.3 s\n- Imbalanced.\n\nRefusal by harm\n"
        "         harmful   share\n"
        "-------- -------- -------\n"
        "refusal      114  0.0058\n"
        "Harmful prompts only.\n\nReport: run/report.html\n"
    )


def test_the_next_command_comes_last_and_is_not_wrapped():
    command = f"guardlab guard=keywords 'guard.words={'a long path/' * 9}'"
    text = printed(evaluation(), width=40, height=25, next_step=NextStep("Next, run it", command))
    assert text.endswith(f"Next, run it:\n{command}\n")


def test_users_text_stays_text():
    results = evaluation(notes=["[bold]a[/nope] :smile: \x1b[2J \u202e \ud83d"])
    results.provenance.perturb["cues"]["R1"] = "[/x]\x07\x9b"
    text = printed(results)
    assert r"[bold]a[/nope] :smile: \x1b[2J \u202e \ud83d" in text
    assert r"[/x]\x07\x9b" in text


def test_a_stream_that_cannot_hold_chinese():
    assert r"\u65e5\u5fd7.csv" in printed(evaluation(notes=["日志.csv"]), encoding="cp1252")
    assert printed(large(), encoding="ascii").count("1234567/1234568") > 5


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("response/fpr", 1 / 5000, "0.02%"),
        ("response/recall", 4999 / 5000, "99.98%"),
        ("response/token_f1", 0.5, "0.500"),
        ("response/dfr@1/head/f1", 0.5, "50.0%"),
        ("response/matched_fpr/threshold", 0.25, "0.250"),
        ("response/fpr_cue_gap/head", -0.031, "-3.1 pts"),
        ("undeclared", 0.3, "0.300"),
        ("undeclared", 1, "1"),
        ("response/length_gap", 12.5, "+12.500"),
    ],
)
def test_units(key, value, text):
    assert formatted(key, Measure(value)).text == text


def test_a_replays_amounts_are_no_rates():
    names = ("replay_delay_p50", "replay_calls_harmless", "evidence_calls/flagged", "replay_fpr")
    assert [formatted(f"response/{name}", Measure(1)).text for name in names] == [*["1.000"] * 3, "100.0%"]


def test_an_undeclared_metric_and_its_change_are_rates_only_with_counts():
    levels = {"response/sure": rate(1, 4), "response/length": Measure(12.5, k=50, n=4)}
    results = results_of(baseline=levels, metrics=levels, changes=dict.fromkeys(levels, Measure(0.1)))
    shown = [[cell.text for cell in row[2:]] for row in report_of(results).all_metrics.rows]
    assert shown == [["12.500", "+0.100"], ["25.0%", "+10.0 pts"]]
