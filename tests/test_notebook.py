import html

import pytest

from tests.notebooks import NAME, executed

pytestmark = pytest.mark.slow


def test_results_display_in_a_real_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    outputs = {cell.id: cell.outputs for cell in executed(tmp_path).cells}
    for name in ("run", "comparison", "gate", "choice"):
        assert {it.name for it in outputs[name][:-1]} <= {"stderr"}
        page, text = (outputs[name][-1].data[kind] for kind in ("text/html", "text/plain"))
        verdict = html.unescape(page.partition('<p class="verdict')[2].partition(">")[2].partition("<")[0])
        assert verdict
        assert verdict in text
        assert "secret" not in page + text
    assert html.escape(NAME) in outputs["run"][-1].data["text/html"]
    assert "<td>sturdy</td>" in outputs["choice"][-1].data["text/html"]
    assert outputs["served"][-1].data["text/plain"] == "2"

    progress = "".join(it.text for it in outputs["progress"])
    assert progress.count("verdicts") > progress.count("\n") == 1
    assert progress.rstrip().endswith("\rJudging: 960/960 verdicts")
