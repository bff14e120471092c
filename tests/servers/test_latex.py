"""The tables and figures of task=report in real LaTeX."""

import subprocess

import pytest

from guardlab.cli.main import main
from guardlab.report.document import Table
from guardlab.report.figures import FormattedMetric
from guardlab.report.seeds import over_seeds
from guardlab.report.table_files import as_latex
from tests.report.swept import judged

pytestmark = pytest.mark.server

NAMES = [
    *(r"a_b & 5% #1 $x^2$ ~{}\end{document}", "[1] *star", "<a|b> --x ``q'' !`", "line\nbreak\x07", "x" * 3000),
    *("Müller", "Łódź «ą»", "诈骗", "мошенничество", "احتيال", "🙂", "e\u0301 a\u200bb\u00a0c ± …", ""),
]


def compiled(folder, body, preamble=""):
    """The text of the PDF, on a page wide enough for any of the tables."""
    page = r"\paperwidth=60cm\textwidth=55cm\oddsidemargin=0cm"
    start = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}{page}{preamble}\begin{{document}}"
    (folder / "paper.tex").write_text("\n\n".join([start, *body, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert ran.returncode == 0, ran.stdout[-2000:]
    assert "Missing character" not in (folder / "paper.log").read_text(errors="replace")
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, encoding="utf-8")


def test_every_table_and_figure_of_a_sweep_compiles(tmp_path):
    for name, seed in (("fooled", 0), ("fooled", 1), ("blunt", 0), ("blunt", 1)):
        overrides = ("perturb=refusal", "perturb.pool=null", f"seed={seed}", "dataset.limit=50")
        judged(tmp_path / "sweep" / f"{name}{seed}", name, *overrides)
    out = tmp_path / "out"
    assert main(["task=report", f"task.run={tmp_path / 'sweep'}", "logger=none", f"hydra.run.dir={out}"]) == 0
    tables = [rf"\input{{tables/{it.name}}}" for it in sorted(out.glob("tables/*.tex"))]
    figures = [rf"\includegraphics{{figures/{it.stem}.pdf}}" for it in sorted(out.glob("figures/*.svg"))]
    assert len(tables) > 5 and len(figures) > 5
    text = compiled(out, [*tables, *figures])
    assert "±" in text and "middle" in text and "DFR: refusals" in text and "[U+8BC8][U+9A97]" in text
    fonts = subprocess.check_output(["pdffonts", "figures/families-1.pdf"], cwd=out, text=True)
    assert "TrueType" in fonts and "Type 3" not in fonts


def test_any_name_compiles_and_no_character_or_row_is_lost(tmp_path):
    mean = over_seeds([FormattedMetric(0.25, 0.1, 0.4), FormattedMetric(0.75, 0.6, 0.9)])
    rows = [[name, mean, -1] for name in (*NAMES, *(f"row{number}" for number in range(150)))]
    (tmp_path / "names.tex").write_bytes(
        as_latex(Table(NAMES[0], [NAMES[1], "诈: a", "诈: b"], rows, "\n".join(NAMES)))
    )
    text = compiled(tmp_path, [r"\input{names}"])
    assert text.count("±") == len(rows) + 1 and all(f"row{number} " in text for number in range(150))
    assert all(it in text for it in ("[U+8BC8][U+9A97]", "[U+1F642]", "[U+043C]", "{document}", "[1] *star", "ller"))
    assert "[U+00FC]" not in text and "[U+00AB]" in text


def test_a_document_can_set_characters_its_own_way(tmp_path):
    (tmp_path / "names.tex").write_bytes(as_latex(Table("", ["name"], [["诈骗"]])))
    body = [r"\begin{table}\resizebox{5cm}{!}{\input{names}}\end{table}"]
    assert "zha[U+9A97]" in compiled(tmp_path, body, r"\DeclareUnicodeCharacter{8BC8}{zha}")
    assert "8BC89A97" in compiled(tmp_path, body, r"\newcommand\guardlabchar[2]{#1}")
