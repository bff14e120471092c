"""The TRACE overlays, on a small copy in its layout, and the figures that they quote."""

import json
from statistics import mean

import pytest
import yaml

from guardlab.core.files import CONF
from guardlab.report.published import paper_tables
from tests.data.layouts import trace_row
from tests.loopback import Loopback

TABLES = paper_tables()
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


def test_an_unknown_table_is_refused(run_guardlab):
    run = run_guardlab("published=trace/table5")
    assert run.code == 2
    assert "trace/table" in run.output
