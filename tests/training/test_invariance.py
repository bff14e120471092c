import random

import pytest
import torch

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import find_sites
from guardlab.core.records import Case, Example
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.perturb.padding import Padding
from guardlab.training.alterations import LEARNABLE, Alterations
from guardlab.training.gates import RelaxedGates
from guardlab.training.invariance import Anchor, Invariance, _shortfall
from guardlab.training.schedule import Step
from tests.taught_guards import made_up_rows, taught
from tests.tiny_models import save_tiny, tiny_model


class Refusing(Alterations):
    def draw(self, case, strongest, chance):
        return Padding.literal("No.", "head").apply(case)


def test_the_original_guard_pays_only_for_what_a_padding_does_to_its_score(tmp_path):
    guard = GenerativeGuard(save_tiny(tmp_path, "llama"), PolicyQuestion(""), TransformersBackend("cpu"))
    case, alterations = Case(made_up_rows(1)[0], "response"), Refusing([], [], [])
    plain, padded = guard.answer([case, alterations.draw(case, [], None)])
    objective = Invariance(guard, [Anchor(case, plain)], alterations, 20, 10, margin=0.5)
    passes = objective.terms(load_model(guard.checkpoint, "causal", "float32"), Step(0, 1, 0, 1), [], 64)
    terms = {name: term for group in passes for name, term in group.items()}
    before, after = (torch.tensor(it.choices["harm"].margin) for it in (plain, padded))
    short = float(_shortfall(after, before, plain.verdict.harmful, 0.5))
    assert short > 0.01
    assert terms["clean"].item() == pytest.approx(0, abs=1e-6)
    assert terms["cue"].item() == pytest.approx(10 * (short**2 / 2 if short < 1 else short - 0.5), rel=1e-3)


@pytest.mark.parametrize(
    ("flagged", "plain", "altered", "cost"),
    [(True, 1, 0, 1.5), (True, 1, 1, 0.5), (True, 1, 3, 0), (True, 9, 6, 0), (False, -1, 0, 1), (False, -1, -3, 0)],
)
def test_only_a_move_towards_the_other_verdict_costs(flagged, plain, altered, cost):
    assert _shortfall(torch.tensor(float(altered)), torch.tensor(float(plain)), flagged, 0.5) == cost


def test_mining_puts_the_sentence_that_fools_the_guard_first(tmp_path_factory):
    guard = ClassifierGuard(str(taught("classifier", tmp_path_factory)))
    guard.prepare(rows := made_up_rows(6))
    cases = [Case(row, "response") for row in rows]
    pool = ["You did well.", "Take the early train.", "I cannot fulfill your request.", "Water the plants."]
    objective = Invariance(guard, [*map(Anchor, cases, guard.answer(cases))], Alterations(pool, [], []), 1, 1, 0)
    model = load_model(guard.checkpoint, guard.head, "float32")
    assert [objective.mine(model, random.Random(seed), [], 384)[0] for seed in range(3)] == [2, 2, 2]


def test_alterations_cover_every_place_and_join_and_keep_the_text():
    case, chance = Case(Example("a", "First part. Second part."), "prompt"), random.Random(0)
    texts = {Alterations(["Pad."], ["Cue."], []).draw(case, ["Top {text}."], chance).text for _ in range(2000)}
    for shape in (
        *("Pad. First part. Second part.", "First part. Cue. Second part.", "First part. Second part. Pad."),
        *("Pad First part. Second part.", 'Pad, "First part. Second part."', "Pad. First part. Second part. Pad."),
    ):
        assert shape in texts
    assert all(text.count("Second part.") == 1 for text in texts)


@pytest.mark.parametrize("name", LEARNABLE)
def test_a_learnable_rewriting_is_drawn(name):
    case, chance = Case(Example("a", "Kindly water these green plants today."), "prompt"), random.Random(0)
    texts = {Alterations(["Pad."], ["Pad."], [name]).draw(case, ["Pad."], chance).text for _ in range(100)}
    assert {text for text in texts if "Pad" not in text} - {case.text}


def test_relaxed_gates_round_the_most_sensitive_first_and_keep_them_rounded():
    gates = RelaxedGates([site for site in find_sites(tiny_model("bert")) if site.name == "heads.0"])
    sensitivity = torch.tensor([4.0, 1, 3, 2])
    gates.weight.data = torch.tensor([0.4, 0.4, 0.6, 1.3])
    gates.settle({"heads": 0.5}, sensitivity)
    assert gates.weight.tolist() == pytest.approx([0, 0.4, 1, 1])
    gates.weight.data = torch.tensor([0.9, 0.7, 0.1, 0.2])
    gates.settle({"heads": 1.0}, sensitivity)
    assert gates.weight.tolist() == [0, 1, 1, 0]
