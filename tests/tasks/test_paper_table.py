import pytest

from guardlab.tasks.paper_table import PaperTable


@pytest.mark.parametrize(
    ("content", "said"),
    [('{"accuracy": 0.9}', "No run under sweep"), ("[0.9]", "No run under sweep"), ('{"published": {', "results.json")],
)
def test_another_tools_results_are_passed_over_and_damaged_ones_refused(run_task, tmp_path, content, said):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/results.json").write_text(content)
    run = run_task(PaperTable("sweep"))
    assert (run.code, said in run.output) == (2, True), run.output
