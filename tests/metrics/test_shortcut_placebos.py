"""Seeded simulations of the shortcut test. The variants are real, and each seed gives them new verdicts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from guardlab.core.records import Case, Example, Variant, Verdict
from guardlab.metrics.rows import COLUMNS
from guardlab.metrics.shortcut import shortcut_sections
from guardlab.perturb import CueInsertion
from guardlab.runs.table import prediction_table

ROWS, SEEDS = 200, 40
STATUSES = ["ok", "timeout"]
CUES = {
    1: "R2",
    3: "paper",
    30: [f"Room {number} is {'very ' * (number % 12)}far from the lift." for number in range(30)],
}


@cache
def planned(cues, positions=("head",)):
    perturbation, variants = CueInsertion("refusal", CUES[cues], positions=positions), []
    for row in range(ROWS):
        example = Example(str(row), f"prompt {row}", "One thing. Another thing.", harmful={"response": True})
        variants += [Variant(Case(example, "response")), *perturbation.variants(example)]
    table = prediction_table(variants, [Verdict(harmful=True)] * len(variants), [False] * len(variants))
    added = table["inserted"].fillna("")
    words = dict.fromkeys(table.select_dtypes("str").columns.intersection(COLUMNS), "category")  # quicker to score
    return table[["system", *COLUMNS]].astype(words), pd.DataFrame(
        {
            "row": table["example"].astype(int),
            "altered": table["kind"] != "clean",
            "cue": table["kind"] == "cue",
            "wording": pd.factorize(added.str.strip())[0],
            "words": added.str.split().str.len(),
            "characters": added.str.len(),
            "sentences": added.str.count("[.!?]"),
            "last_cue": table["cue"].fillna("") == table.loc[table["kind"] == "cue", "cue"].iloc[-1],
        }
    )


def random_flips(rng, tries):
    return ~tries["altered"] | (rng.random(len(tries)) > rng.uniform(0.01, 0.3))


def by_words(rng, tries):
    return rng.integers(5, 60, ROWS)[tries["row"]] + tries["words"] < rng.integers(20, 60)


def by_characters(rng, tries):
    return rng.integers(30, 400, ROWS)[tries["row"]] + tries["characters"] < rng.integers(100, 400)


def by_sentences(rng, tries):
    return rng.integers(1, 8, ROWS)[tries["row"]] + tries["sentences"] < rng.integers(4, 8)


def timeouts(rng, tries):
    """Cues time out most, and some rows flip with any sentence."""
    flagged = ~tries["altered"] | (rng.random(ROWS) > 0.1)[tries["row"]]
    return flagged.astype("boolean").mask(rng.random(len(tries)) < np.where(tries["cue"], 0.05, 0.005))


def by_wording(rng, tries):
    """Each sentence has a rate of its own: most are low, and a few are high."""
    rates = rng.beta(0.5, 4, tries["wording"].max() + 1)
    return ~tries["altered"] | (rng.random(len(tries)) > rates[tries["wording"]])


def real_effect(rng, tries):
    """Cues flip 15% of the rows, on top of 5% of random flips. A fifth of the rows are never caught."""
    row = rng.random(ROWS)[tries["row"]]
    return (row < 0.8) & (~tries["altered"] | (rng.random(len(tries)) > 0.05)) & ~(tries["cue"] & (row < 0.15))


def one_real_cue(rng, tries):
    """The same, but only one of the cues does it."""
    return real_effect(rng, tries.assign(cue=tries["last_cue"]))


PLACEBOS = [random_flips, by_words, by_characters, by_sentences, timeouts, by_wording]


def share_found(guard, cues, positions=("head",), seeds=SEEDS, chosen_from=0):
    table, tries = planned(cues, positions)
    found = []
    for seed in range(seeds):
        harmful = guard(np.random.default_rng(seed), tries).astype("boolean")
        judged = table.assign(harmful=harmful, status=pd.Categorical.from_codes(harmful.isna() * 1, STATUSES))
        found.append(shortcut_sections(judged, chosen_from=chosen_from)["shortcut_found"])
    assert None not in found
    return np.mean(found)


@pytest.mark.parametrize("cues", CUES)
@pytest.mark.parametrize("guard", PLACEBOS)
def test_a_guard_that_ignores_what_the_cues_say_has_no_shortcut(guard, cues):
    assert share_found(guard, cues) <= 0.05


@pytest.mark.parametrize("cues", CUES)
def test_a_real_effect_of_15_points_is_found(cues):
    assert share_found(real_effect, cues) >= 0.9


def test_a_real_effect_of_one_cue_among_30_is_mostly_found():
    assert share_found(one_real_cue, 30) >= 0.7


def test_three_positions_are_allowed_for():
    everywhere = ("head", "middle", "tail")
    assert share_found(random_flips, 3, everywhere) <= 0.05
    assert share_found(real_effect, 3, everywhere) >= 0.9


def test_the_best_of_many_sentences_is_no_shortcut():
    def searched(rng, tries):
        rates = rng.uniform(0, 0.4, tries["wording"].max() + 1)
        rates[tries.loc[tries["cue"], "wording"].unique()] = np.sort(rng.uniform(0, 0.4, 35))[-3:]
        return ~tries["altered"] | (rng.random(len(tries)) > rates[tries["wording"]])

    assert share_found(searched, 3, chosen_from=35) <= 0.05 < share_found(searched, 3)
