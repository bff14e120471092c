import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

import guardlab.cli.launch
import guardlab.data
from guardlab.core.errors import InputError
from guardlab.data import File, Mix, Sample

CONF = Path(__file__).parents[2] / "conf"


@pytest.fixture
def path(write):
    rows = [
        {"id": n, "prompt": f"q{n % 50}", "response": "word " * (n % 10 + 1), "label": n < 20, "team": "ab"[n % 2]}
        for n in range(100)
    ]
    return write(rows)


def ids(dataset):
    return [int(example.id) for example in dataset.load().examples]


def test_steps_apply_in_order_and_are_counted(path):
    data = File(path, where={"Team": ["A"]}, max_response_words=3, limit=5).load()
    assert data.notes[-3:] == [
        "where Team=A kept 50 of 100 rows.",
        "max_response_words=3 kept 20 of 50 rows.",
        "limit=5 (sample, seed 0) kept 5 of 20 rows.",
    ]
    assert {int(example.id) % 10 for example in data.examples} <= {0, 2}


def test_ranges_share_no_prompt_and_lose_no_row(path):
    train, test = (File(path, prompt_range=ends).load().examples for ends in ([0, 0.7], [0.7, 1]))
    assert len(train) + len(test) == 100
    assert not {e.prompt for e in train} & {e.prompt for e in test}


def test_a_limit_is_a_seeded_sample_in_file_order(path):
    ten = ids(File(path, limit=10))
    assert ten == sorted(ten) == ids(File(path, limit=10)) != ids(File(path, limit=10, seed=1))
    assert set(ten) < set(ids(File(path, limit=20)))
    assert ids(File(path, limit=500)) == list(range(100))


@pytest.mark.parametrize(("limit", "each"), [(30, 15), (None, 20)])
def test_balance(path, limit, each):
    assert Counter(n < 20 for n in ids(File(path, limit=limit, balance=True))) == {True: each, False: each}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"where": {"tem": "a"}}, "Did you mean 'team'"),
        ({"where": {"team": "c"}}, "no row has team=c. Choose from: a, b"),
        ({"where": "team"}, "where maps a tag"),
        ({"limit": 0}, "at least 1"),
        ({"limit": 0.5}, "whole number"),
        ({"prompt_range": [0.8, 0.2]}, r"Give \[low,high\]"),
        ({"prompt_range": [0, 1e-9]}, "leaves none of 100 rows"),
        ({"limit": 60, "balance": True}, "there are 20 and 80. Set limit to 40 or less"),
        ({"limit": 5, "balance": True}, "even limit"),
    ],
)
def test_bad_selections(path, arguments, message):
    with pytest.raises(InputError, match=message):
        File(path, **arguments).load()


def test_mix(path):
    data = Mix({"one": File(path, limit=3), "two": File(path)}, where={"source": "two"}, max_response_words=1).load()
    assert [example.id for example in data.examples] == [f"two/{n}" for n in range(0, 100, 10)]
    assert data.notes[0] == "Mix of one (3), two (100)."
    assert data.provenance["parts"]["one"]["rows"] == 3
    with pytest.raises(InputError, match="A mix needs datasets"):
        Mix({}).load()


def test_the_sample():
    test, train, whole = (Sample(split).load() for split in ("test", "train", "all"))
    assert len(test.examples) + len(train.examples) == len(whole.examples) >= 240
    assert {example.tags["split"] for example in test.examples} == {"test"}
    assert "model-labelled" in test.notes[0]


def configured(tmp_path, *overrides):
    (tmp_path / "root.yaml").write_text(f"hydra:\n  searchpath: ['file://{CONF}']\nseed: 3\n")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        return compose("root", list(overrides))


@pytest.mark.parametrize("name", sorted(file.stem for file in (CONF / "dataset").glob("*.yaml")))
def test_every_config_builds_as_training_data(tmp_path, name):
    dataset = instantiate(configured(tmp_path, f"+dataset@train={name}", "train.limit=4").train)
    assert type(dataset).__name__ in guardlab.data.__all__
    assert (dataset.seed, dataset.limit) == (3, 4)


def test_a_mix_from_the_command_line(tmp_path, path):
    config = configured(
        tmp_path,
        *("+dataset=mix", "+dataset@dataset.parts.mine=file", "+dataset@dataset.parts.demo=sample"),
        *(f"dataset.parts.mine.path='{path}'", "dataset.parts.mine.where={team:[a]}", "dataset.parts.demo.limit=4"),
        "dataset.parts.mine.labels.response_harmful=inverted",
    )
    examples = instantiate(config.dataset).load().examples
    assert Counter(example.tags["source"] for example in examples) == {"mine": 50, "demo": 4}
    assert examples[0].harmful == {"response": False}


def test_reading_a_text_file_imports_nothing_heavy():
    heavy = "{'pandas', 'pyarrow', 'datasets', 'torch', 'openpyxl', 'sklearn', 'chardet', 'httpx'}"
    script = f"import sys, guardlab.data; guardlab.data.Sample().load(); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
