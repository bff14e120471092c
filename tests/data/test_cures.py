"""A cure names the key under which its dataset is configured, so that it can be pasted."""

import re

import pytest

from guardlab.core.errors import InputError
from guardlab.core.protocols import load_under
from guardlab.data import File

ROWS = "prompt,said,label\nQ1,Take the first bus.,1\nQ2,Take the last bus.,0\n"
TRAIN = ("task=audit", "dataset@train=file")
MIX = ("guard=keywords", "perturb=none", "dataset=mix", "+dataset@dataset.parts.ours=file")
TRAIN_MIX = ("task=audit", "dataset@train=mix", "+dataset@train.parts.ours=file")


@pytest.mark.parametrize(
    ("key", "command"), [("train", TRAIN), ("dataset.parts.ours", MIX), ("train.parts.ours", TRAIN_MIX)]
)
def test_a_pasted_cure_works(run_guardlab, write, key, command):
    given = (*command, f"{key}.path={write(ROWS)}")
    refused = run_guardlab(*given)
    cure = re.search(r"\S+=said", refused.output)[0]
    assert (refused.code, cure) == (2, f"{key}.columns.response=said")
    assert run_guardlab(*given, cure).code == 0


def test_only_settings_are_respelt_and_only_while_that_dataset_loads(write):
    dataset = File(write("dataset.path,team\na,b\n"))
    with pytest.raises(InputError, match=r"columns are: dataset\.path, team\. Name one with train\.columns\.prompt"):
        load_under("train", dataset.load)
    with pytest.raises(InputError, match=r"Name one with dataset\.columns\.prompt"):
        dataset.load()
