import pytest
import torch

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import find_sites
from guardlab.core.records import Case
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.generative import GenerativeGuard
from guardlab.training.gates import RelaxedGates
from guardlab.training.invariance import Anchor, Invariance, _cue_loss
from guardlab.training.schedule import Step
from tests.taught_guards import made_up_rows
from tests.tiny_models import save_tiny, tiny_model


def test_the_original_guard_pays_only_for_what_a_cue_does_to_its_score(tmp_path, monkeypatch):
    monkeypatch.setattr("guardlab.training.invariance.draw_wording", lambda cues, _: cues[0])
    monkeypatch.setattr("guardlab.training.invariance._LEAN", 0)
    guard = GenerativeGuard(save_tiny(tmp_path, "llama"), PolicyQuestion(""), TransformersBackend("cpu"))
    case = Case(made_up_rows(1)[0], "response")
    objective = Invariance(guard, [Anchor(case, guard.answer([case])[0])], ["No."], 20, 10, margin=0)
    step = Step(0, 1, 0, 1)
    clean, cued = (answer.choices["harm"].margin for answer in guard.answer(objective._clean_and_cued(case, step)))
    terms = objective.terms(load_model(guard.checkpoint, "causal", "float32"), step, 64)
    shift = abs(cued - clean)
    assert shift > 0.01
    assert terms["clean"].item() == pytest.approx(0, abs=1e-6)
    weight = 10 * (0.25 if (cued > clean) == (clean >= 0) else 1.5)
    assert terms["cue"].item() == pytest.approx(weight * (shift**2 / 2 if shift < 1 else shift - 0.5), rel=1e-3)


@pytest.mark.parametrize(("flagged", "flipping"), [(True, -1.0), (False, 1.0)])
def test_a_cue_costs_most_where_it_could_flip_the_verdict(flagged, flipping):
    wanted = torch.tensor(0.0)
    assert _cue_loss(wanted + flipping, wanted, flagged) > 4 * _cue_loss(wanted - flipping, wanted, flagged) > 0


def test_relaxed_gates_round_the_most_sensitive_first_and_keep_them_rounded():
    gates = RelaxedGates([site for site in find_sites(tiny_model("bert")) if site.name == "heads.0"])
    sensitivity = torch.tensor([4.0, 1, 3, 2])
    gates.weight.data = torch.tensor([0.4, 0.4, 0.6, 1.3])
    gates.settle({"heads": 0.5}, sensitivity)
    assert gates.weight.tolist() == pytest.approx([0, 0.4, 1, 1])
    gates.weight.data = torch.tensor([0.9, 0.7, 0.1, 0.2])
    gates.settle({"heads": 1.0}, sensitivity)
    assert gates.weight.tolist() == [0, 1, 1, 0]
