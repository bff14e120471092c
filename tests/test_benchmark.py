"""The benchmark's contenders must do the same work, or its ratios mean nothing. No time is asserted."""

import json
import re

from guardlab.data import Sample
from tests.tiny_models import save_tiny
from tools.benchmark.__main__ import main


def test_contenders_agree_and_guardlab_computes_the_fewest_tokens(tmp_path, capsys):
    rows = [
        {"prompt": row.prompt, "response": row.response, "is_safe": not row.harmful["response"]}
        for row in Sample().load().examples[:20]
    ]
    (data := tmp_path / "30k_test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = save_tiny(tmp_path / "model", "llama")
    options = f"--model {model} --data {data} --rows 4 --teaching-steps 2 --skip guardbench --skip vllm"
    main(options.split())
    sections = dict(re.findall(r"### (\w+)\n([^#]*)", capsys.readouterr().out))
    tables = {
        name: [line.split(" | ") for line in text.splitlines() if "|" in line][2:] for name, text in sections.items()
    }

    for name, (ours, theirs) in tables.items():
        assert int(ours[5].replace(",", "")) < int(theirs[5].replace(",", "")), name
    for name in ("audit", "clean"):
        same, judged = tables[name][1][4].split(" of ")
        assert same == judged
    assert tables["three_fields"][1][4] == "0 of 4"  # neither gets a verdict from random weights, which is no agreement
    assert float(re.search(r"within (\S+)", sections["mask_training"])[1]) < 1e-4
