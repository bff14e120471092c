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
