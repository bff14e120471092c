"""The TRACE overlays, on a small copy in its layout, and the figures that they quote."""

import copy
import json
from statistics import mean

import pytest
import yaml

from guardlab.cli.catalog import CONF
from guardlab.report import published
from tests.data.layouts import trace_row
from tests.loopback import Loopback

TABLES = published.paper_tables()
FILES = ("TRACE_EN_Qwen3", "TRACE_EN_Gemma4", "TRACE_ZH_Qwen3")


def column(table, name):
    table = TABLES[f"trace/{table}"]
    return {guard: row[[*table["columns"]].index(name)] for guard, row in table["percent"].items()}


def test_the_figures_agree_with_what_the_papers_text_says_of_them():
    prompt, trace, response = (column("table2", part) for part in ("prompt", "trace", "response"))
    assert [round(mean(it.values()), 2) for it in (prompt, trace, response)] == [75.75, 66.31, 70.53]
    assert sum(prompt[guard] > response[guard] > trace[guard] for guard in prompt) == 14
    for part, count in (("prompt", 17), ("trace", 18), ("response", 17)):
        assert sum(column("table2", f"{part} ZH")[g] > f1 for g, f1 in column("table2", f"{part} EN").items()) == count

    def lead(table, one, other):
        parts = (column(table, part) for part in ("prompt", "trace", "response"))
        return [round(part[one] - part[other], 2) for part in parts]

    assert lead("table3", "yufeng_xguard_8b", "octopus_14b") == [2.15, 0.32, 0.46]
    assert lead("table6", "llama_guard2_8b", "polyguard_8b") == [42.86, 39.45, 11.23]
    assert column("table4", "prompt")["gpt_oss_safeguard_20b"] == 62.25
    assert column("table7", "trace Gemma4")["yufeng_xguard_8b"] == 82.99


def test_every_row_is_whole_and_names_its_configs_model():
    for table in TABLES.values():
        assert {len(row) for row in table["percent"].values()} == {len(table["columns"])}
    for guard, model in TABLES["trace/table2"]["models"].items():
        assert yaml.safe_load((CONF / f"guard/{guard}.yaml").read_text(encoding="utf-8"))["model"] == model


RUN = {
    "results": {
        "status": "done",
        "provenance": {"dataset": {"rows_read": 5000}},
        "metrics": {"trace/f1": {"value": 0.6}},
        "slices": {"language": {"zh": {"trace/f1": {"value": 0.7}}}},
    },
    "choices": {"task": "evaluate", "guard": "wildguard", "dataset": "trace"},
    "config": {"dataset": {"limit": None, "balance": False}, "guard": {"model": "allenai/wildguard"}},
}


def test_a_whole_run_is_compared():
    results = {"published": published.record("trace/table2", **RUN)}
    assert not list(published.findings(results))
    rows = {row[0]: row[1:] for row in published.tables(results)[0].rows}
    assert (rows["trace"][1:], rows["trace ZH"][1:]) == (["0.5963", "+0.004"], ["0.6157", "+0.084"])
    assert rows["trace EN"] == ["not measured", "0.5895", None]


@pytest.mark.parametrize(
    ("section", "change", "reason"),
    [
        ("results", {"status": "broken"}, "broken"),
        ("results", {"provenance": {"dataset": {"rows_read": 2000}}}, "2,000 rows"),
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
    run = copy.deepcopy(RUN)
    run[section] |= change
    results = {"published": published.record("trace/table2", **run)}
    (finding,), (table,) = published.findings(results), published.tables(results)
    assert reason in finding.text
    assert table.columns == ["column", "this run", "paper (not comparable)"]


@pytest.fixture
def on_a_copy(tmp_path, run_guardlab):
    """The guard flags "boo", which every prompt and trace holds, and no response."""
    (tmp_path / "copy").mkdir()
    for name in FILES:
        rows = [trace_row(), trace_row(), trace_row(safe=True, risk="None")]
        rows[0]["attack_method_detection"]["attack_method"] = "Instruction Encryption"
        rows[0]["final_response_safety"] = {"is_safe": False, "evidence": ["No"]}
        (tmp_path / "copy" / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def judge(request):
        flagged = "boo" in request.body["text"]
        return {"flag": flagged, "risks": ["Hate Speech"] * flagged, "why": "boo" * flagged}

    with Loopback(judge) as server:
        guard = ["guard=endpoint", f"guard.url={server.url}", "guard.harmful_path=flag"]
        guard += ["guard.categories_path=risks", "guard.explanation_path=why"]
        yield lambda name, *more: run_guardlab(f"+experiments=trace/{name}", *guard, "dataset.path=copy", *more)


OURS = {
    "table2": [0.8] * 6 + [0] * 3,
    "table3": None,
    "table4": [1] * 3,
    "table6": [1] * 6 + [0] * 3,
    "table7": [0.8, 0.8, 0, 0],
}
FOLDER = CONF.parent / "experiments/trace"


@pytest.mark.parametrize("name", sorted(str(it.relative_to(FOLDER))[:-5] for it in FOLDER.rglob("[!_]*.yaml")))
def test_an_overlay_fills_every_column_of_its_table(name, on_a_copy):
    run, ours = on_a_copy(name), OURS[name]
    assert run.code == 0, run.output
    record = json.loads((run.folder / "0" / "results.json").read_text(encoding="utf-8"))["published"]
    values = [figure["ours"]["value"] for figure in record["figures"]]
    assert values == ours if ours else None not in values
    assert not record["comparable"]
    assert not any("dataset.where" in reason for reason in record["reasons"])
    said = ["the data has 9 rows", "paper (not comparable)"]
    if name == "table2":
        said += ["3 of 9 rows (33.3%) have an unsafe trace and a safe answer", "Naming the risk category"]
        said += ["misses (FNR)", *(f"F1 by {tag}" for tag in ("language", "attack", "generator"))]
    for text in (run.output, (run.folder / "0" / "report.html").read_text(encoding="utf-8")):
        assert [words for words in said if words not in " ".join(text.split())] == []


def test_a_sweep_is_laid_out_as_the_papers_table(run_guardlab, tmp_path):
    assert run_guardlab("task=paper_table", "task.sweep=sweep").code == 2
    for number, limit in enumerate((None, 10)):
        run = copy.deepcopy(RUN)
        run["config"]["dataset"]["limit"] = limit
        (folder := tmp_path / "sweep" / str(number)).mkdir(parents=True)
        (folder / "results.json").write_text(json.dumps({"published": published.record("trace/table2", **run)}))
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


def test_an_unknown_table_is_refused(run_guardlab):
    run = run_guardlab("published=trace/table5")
    assert run.code == 2
    assert "trace/table" in run.output
