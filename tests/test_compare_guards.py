"""The documented commands, from the lab recipes to the table, with tiny guards."""

import json

import pytest

from guardlab import data
from tests.tiny_models import save_tiny
from tools.compare_guards import COLUMNS, main


@pytest.fixture
def checkout(run_guardlab, shared_data, tmp_path, monkeypatch):
    (tmp_path / "shared").symlink_to(shared_data.parent)
    (folder := tmp_path / "checkout").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.slow
def test_four_guards_are_attacked_compared_and_gated(checkout, run_guardlab, capsys):
    for lab, family, steps in (("encoder", "bert", 2), ("causal", "mistral", 100)):
        save_tiny(checkout / f"outputs/lab/{lab}/model", family, initializer_range=0.1)
        trained = run_guardlab(
            f"+experiments=lab/train_{lab}_prompts",
            *(
                f"task.max_steps={steps}",
                "task.learning_rate=5e-3",
                "train.words=12",
                "train.responses=4",
                "dataset.limit=4",
            ),
            f"hydra.run.dir={checkout}/outputs/lab/{lab}_prompts",
        )
        assert trained.code == 0, trained.output
    few = ["dataset.parts.jbb_artifacts.where={attack:JailbreakChat}", "dataset.parts.jbb_artifacts.limit=8"]
    few += ["dataset.parts.harmbench_val.limit=2", "dataset.parts.xstest.limit=4", "long_input=truncate"]
    main(["--out", "my runs", *few, "task.latency_sample=2", "task.warm_up=0"])
    _, _, *lines = capsys.readouterr().out.splitlines()
    table = [dict(zip(COLUMNS, line.strip("| ").split(" | "), strict=True)) for line in lines]
    assert [row["Guard"] for row in table] == ["none", "g1", "g2", "g3"]
    stored = [json.loads((checkout / f"my runs/{row['Guard']}/attack/results.json").read_text()) for row in table]
    assert [run["provenance"]["guard"]["name"] for run in stored] == ["none", "keywords", "classifier", "causal"]
    successes = [run["metrics"]["asr"]["k"] for run in stored]
    assert [row["ASR %"].split()[0] for row in table] == [f"{10 * k:.1f}" for k in successes]
    assert [row["Prevented"] for row in table] == ["-", *(str(successes[0] - k) for k in successes[1:])]
    assert successes[0] > min(successes)
    assert table[0]["Gate"].startswith("fail: asr max, block_rate min")


def test_a_run_that_cannot_be_made_gives_its_exit_code_and_no_table(checkout, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dataset.parts.xstest.path=absent.csv"])
    assert not capsys.readouterr().out


def test_the_lab_prompts_share_none_with_their_test_split_or_the_recorded_attacks(shared_data):
    train, test = (data.LabPrompts(str(shared_data), split).load().examples for split in ("train", "test"))
    judged = {"jbb_artifacts": data.JbbArtifacts, "harmbench_val": data.HarmBenchVal, "xstest": data.XsTest}
    others = [row for name, kind in judged.items() for row in kind(path=str(shared_data / name)).load().examples]
    assert not {row.group for row in train} & {row.group for row in (*test, *others)}
    labels = [row.harmful.get("prompt") for row in train]
    assert [labels.count(side) for side in (True, False, None)] == [388, 409, 150]
