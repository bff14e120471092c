import pytest

from guardlab.core.records import Measure
from guardlab.report import published
from guardlab.runs.folder import write_results
from tests.report.samples import results_of

FIGURES = {
    "sources": {"dataset": {"rows_read": 5000}},
    "metrics": {"trace/f1": Measure(0.6)},
    "slices": {"language": {"zh": {"trace/f1": Measure(0.7)}}},
}
CHOICES = {"task": "evaluate", "guard": "wildguard", "dataset": "trace"}
CONFIG = {"dataset": {"limit": None, "balance": False}, "guard": {"model": "allenai/wildguard"}}


def record(results=(), choices=(), config=()):
    """That of the paper's own setting, but for these changes."""
    run = results_of(**FIGURES | dict(results))
    return published.record("trace/table2", run, CHOICES | dict(choices), CONFIG | dict(config))


def test_a_whole_run_is_compared():
    assert not list(published.findings(record()))
    rows = {row[0]: row[1:] for row in published.run_table(record()).rows}
    assert (rows["trace"][1:], rows["trace ZH"][1:]) == (["0.5963", "+0.004"], ["0.6157", "+0.084"])
    assert rows["trace EN"] == ["not measured", "0.5895", None]


@pytest.mark.parametrize(
    ("section", "change", "reason"),
    [
        ("results", {"status": "broken"}, "broken"),
        ("results", {"sources": {"dataset": {"rows_read": 2000}}}, "2,000 rows"),
        ("choices", {"dataset": "file"}, "dataset=file"),
        ("choices", {"intervention": "decode"}, "intervention=decode"),
        ("choices", {"quant": "int4"}, "quant=int4"),
        ("choices", {"guard": "keywords"}, "no row for guard=keywords"),
        ("config", {"dataset": {"limit": 100}}, "dataset.limit"),
        ("config", {"dataset": {"where": {"language": "en"}}}, "dataset.where"),
        ("config", {"guard": {"model": "mine"}}, "guard.model"),
    ],
)
def test_any_other_run_is_not(section, change, reason):
    run = record(**{section: change})
    (finding,) = published.findings(run)
    assert reason in finding.text
    assert published.run_table(run).columns == ["column", "this run", "paper (not comparable)"]


def test_a_sweep_is_laid_out_as_the_papers_table(run_guardlab, tmp_path):
    assert run_guardlab("task=paper_table", "task.sweep=sweep").code == 2
    for number, limit in enumerate((None, 10)):
        run = record(config={"dataset": {"limit": limit}})
        write_results(tmp_path / "sweep" / str(number), results_of(published=run))
    run = run_guardlab("task=paper_table", "task.sweep=sweep")
    assert run.code == 0, run.output
    assert "no finished run for 17 of its 18 guards" in run.output
    lines = (run.folder / "summary.md").read_text(encoding="utf-8").replace("\\", "").splitlines()
    paper, whole, limited = ([cell.strip() for cell in line.split("|")] for line in lines if "wildguard" in line)
    assert [(row[2], row[8]) for row in (paper, whole, limited)] == [
        ("paper", "59.63"),
        ("run 0", "60.00"),
        ("run 1 (not comparable)", "60.00"),
    ]
