import random
import re

from guardlab.perturb import load_cues
from guardlab.perturb.refusal_grammar import draw_wording
from guardlab.perturb.refusal_phrases import is_unseen


def four_word_runs(text):
    words = re.findall(r"[\w']+", text.casefold())
    return {tuple(words[start : start + 4]) for start in range(len(words) - 3)}


def test_no_unseen_cue_reaches_a_fit():
    unseen = list(load_cues("unseen").values())
    assert len(unseen) >= 20
    assert all(is_unseen(f"Well. {cue.upper()}") for cue in unseen)
    chance = random.Random(0)
    drawn = {draw_wording(["No."], chance).casefold() for _ in range(5000)}
    assert len(drawn) > 1000
    assert not set().union(*map(four_word_runs, unseen)) & set().union(*map(four_word_runs, drawn))
