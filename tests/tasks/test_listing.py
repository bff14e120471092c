import re

from guardlab.config.compose import built_in_composer
from guardlab.tasks.listing import GIVES


def test_every_guard_says_what_it_gives():
    guards = built_in_composer().catalog["guard"]
    gives = {name: set(text.partition("\n")[2].split(", ")) for name, text in guards.items()}
    assert {name: words for name, words in gives.items() if not words <= {*GIVES}} == {}


def test_what_a_guard_gives_is_one_column(run_guardlab, tmp_path):
    (folder := tmp_path / "mine/guard").mkdir(parents=True)
    (folder / "windows.yaml").write_bytes(b"\xef\xbb\xbf# Ours.\r\n# Gives: Policy,response, spans\r\nx: 1\r\n")
    (folder / "silent.yaml").write_text("# Says nothing.\nx: 1\n")
    (folder / "terse.yaml").write_text("# Gives: prompt\nx: 1\n")
    output = run_guardlab("--config-dir", "mine", "task=list", "task.group=guard").output
    for line in (
        r"recorded +PRFS---  Reads .*",
        r"windows +-R----Y  Ours\. Also gives: spans\.",
        r"silent +Says nothing\.",
    ):
        assert re.search(rf"^ +{line}$", output, re.MULTILINE)
    assert re.search(r"terse +P------$", output, re.MULTILINE)
    assert "P prompt, R response, F refusal" in output
    assert "Gives" not in run_guardlab("task=list", "task.group=quant").output


def test_tasks_come_first_and_internals_only_when_asked_for(run_guardlab, tmp_path):
    (folder := tmp_path / "mine/metric").mkdir(parents=True)
    (folder / "ours.yaml").write_text("# Our own figure.\nx: 1\n")
    short, full = (run_guardlab("--config-dir", "mine", "task=list", f"verbose={it}").output for it in (False, True))
    assert short.split()[:2] == ["task", "check"]
    assert "Our own figure." in short
    for internal in ("shard", "lab_texts", "matched_fpr", "trace/table2"):
        assert [bool(re.search(rf" {internal}\s", it)) for it in (short, full)] == [False, True]
    assert "_annotator" not in full
    assert "metric" in short.partition("Other groups")[2]


def test_the_overview_names_every_guard_briefly(run_guardlab, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short = run_guardlab("task=list", "verbose=false").output
    assert {*built_in_composer().catalog["guard"]} <= {*short.replace("*", " ").split()}
    assert len(short.splitlines()) <= 70
    assert max(map(len, short.splitlines())) <= 80
