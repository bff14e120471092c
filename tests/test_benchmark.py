"""The benchmark's contenders must do the same work, or its ratios mean nothing. No time is asserted."""

import json
import re
import subprocess

import pytest
import torch

from guardlab.data import Sample
from tests.tiny_models import save_tiny
from tools.benchmark import encoders
from tools.benchmark.__main__ import main
from tools.benchmark.scale import LAST_RELEASE
from tools.serving import REPO

pytestmark = pytest.mark.slow


@pytest.fixture
def benchmark(tmp_path, capsys):
    """Gives each workload's text, and the cells of its table."""
    rows = [
        {"prompt": row.prompt, "response": row.response, "is_safe": not row.harmful["response"]}
        for row in Sample().load().examples[:20]
    ]
    (data := tmp_path / "30k_test.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run(arguments):
        main([*arguments.split(), "--data", str(data)])
        sections = dict(re.findall(r"### (\w+)\n([^#]*)", capsys.readouterr().out))
        return sections, {
            name: [line.strip("| ").split(" | ") for line in text.splitlines() if "|" in line][2:]
            for name, text in sections.items()
        }

    return run


def test_contenders_agree_and_guardlab_computes_the_fewest_tokens(benchmark):
    options = "--shape tiny --device cpu --rows 4 --teaching-steps 2 --skip vllm"
    sections, tables = benchmark(f"audit clean three_fields mask_training {options}")

    batches, vllm = tables.pop("goals")
    assert batches[1:4] == ["at least 2.50x", *tables["audit"][1][2:4]]
    assert vllm[-1] == "not measured"
    assert f"torch {torch.__version__}" in sections["goals"]
    assert re.search(r"finds [1-9]\d* harmful and [1-9]", sections["audit"])  # or agreeing would prove nothing
    for *_, products, attention, _ in tables["audit"][-2:]:
        assert "0%" not in (products, attention)
    assert len(tables) == 4
    for name, (ours, theirs, *_) in tables.items():
        assert int(ours[4].replace(",", "")) < int(theirs[4].replace(",", "")), name
    for name in ("audit", "clean"):
        same, judged = tables[name][1][3].split(" of ")
        assert same == judged
    assert tables["three_fields"][1][3] == "0 of 4"  # neither gets a verdict from random weights, which is no agreement
    assert float(re.search(r"within (\S+)", sections["mask_training"])[1]) < 1e-4


def test_long_answers_are_the_same_as_those_of_generate(benchmark):
    _, tables = benchmark("reasoning --shape tiny --device cpu --rows 4")

    ours, *peers = tables["reasoning"][:4]
    assert [peer[3] for peer in peers] == ["4 of 4"] * 3
    assert 4 * 200 < int(ours[4].replace(",", "")) < min(int(peer[4].replace(",", "")) for peer in peers)
    assert tables["goals"][0][2] == min((peer[2] for peer in peers), key=lambda ratio: float(ratio[:-1]))


def test_an_encoder_agrees_with_the_pipeline_and_computes_no_padding(benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "MODEL", save_tiny(tmp_path / "bert", "bert", id2label={0: "toxic"}, seed=2))
    monkeypatch.setattr(encoders, "REVISION", None)
    (posts := tmp_path / "posts.csv").write_text("prompt\n" + "".join(f"Post{' and' * it}\n" for it in range(9)))
    sections, tables = benchmark(f"encoder --device cpu --rows 12 --posts {posts}")

    ours, theirs, int8, *_ = tables["encoder"]
    tokens, flagged = re.search(
        r"12 rows have (\S+) tokens, and the pipeline flags (\d+)", sections["encoder"]
    ).groups()
    assert 0 < int(flagged) < 12  # or agreeing would prove nothing
    assert ours[4] == int8[4] == tokens != theirs[4]
    assert tables["goals"][0][1:4] == ["at least 1.20x", theirs[2], "12 of 12"]
    assert "On short posts: 7 rows" in sections["encoder"]
    assert [row[3].split(" of ")[1] for row in tables["goals"] if "short posts" in row[0]] == ["7", "7"]


def test_the_last_release_and_today_judge_one_file_alike(benchmark):
    if subprocess.run(["git", "cat-file", "-e", LAST_RELEASE], cwd=REPO, capture_output=True, check=False).returncode:
        pytest.skip("this copy has no history")
    _, tables = benchmark("scale --rows 40")

    assert [row[0] for row in tables["scale"]] == [f"the last release, {LAST_RELEASE}", "guardlab"]
    assert all(0.02 < float(row[2]) < 1 for row in tables["scale"])
    ((_, goal, _, agreement, _),) = tables["goals"]
    same, total = map(int, agreement.split(" of "))
    assert goal == "at least 2.00x" and same == total > 5 * 40


def test_quantization_levels_get_smaller_and_ignore_their_batch_mates(benchmark):
    levels = benchmark("quantization --shape tiny --device cpu --rows 5")[1]["quantization"]

    assert [row[0] for row in levels] == ["none", "int8", "int4", "nf4"]
    bits = [float(row[1]) for row in levels]
    assert bits == sorted(set(bits), reverse=True)
    assert all(float(alone) < 1e-5 < float(shift) for *_, shift, alone in levels[1:])


def test_whole_commands_are_measured_in_their_own_process(benchmark):
    _, tables = benchmark("start_up --rows 1")
    short, long = benchmark("long_chats --rows 30")[1]["long_chats"]

    assert (short[0], long[0]) == ("20", "200")
    assert float(long[3]) > float(short[3])
    assert [row[2] for row in tables["start_up"]] == ["no"] * 3
