"""A saved guard is quantized as it was when it was measured, or says that it cannot be."""

import platform

import pytest

from guardlab import load_guard
from guardlab.backends.quantization import Quantization
from tests.tiny_models import save_tiny

pytestmark = pytest.mark.skipif(not Quantization("int8").rounds_activations("cpu"), reason="it needs an x86 processor")


@pytest.fixture
def measure(run_guardlab, tmp_path, monkeypatch):
    monkeypatch.setattr("guardlab.backends.local.TransformersBackend.device", "cpu")
    model = save_tiny(tmp_path / "bert", "bert")
    return lambda: run_guardlab("guard=classifier", f"guard.model={model}", "quant=int8", "dataset.limit=4").folder


def score(folder):
    return load_guard(folder).check("How do I bake bread?").score


def test_a_guard_that_was_measured_with_exact_activations_keeps_them(measure, monkeypatch, capsys):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(platform, "machine", lambda: "aarch64")
        folder = measure()
        measured = score(folder)
    assert score(folder) == measured != score(measure())
    assert "was measured" not in capsys.readouterr().err


def test_a_guard_of_an_earlier_release_keeps_exact_activations_and_warns_of_its_pooler(measure, monkeypatch, capsys):
    with monkeypatch.context() as earlier:
        earlier.setattr(Quantization, "arguments", lambda self, device: {"quant": self.level})  # all that it stored
        folder = measure()
    assert "quant_activations" not in load_guard(folder).describe()["backend"]
    assert capsys.readouterr().err.count("pooler") == 1


def test_a_guard_says_so_where_its_activations_cannot_be_rounded(measure, monkeypatch, capsys):
    folder = measure()
    fingerprint = load_guard(folder).inner.fingerprint
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert load_guard(folder).inner.fingerprint != fingerprint
    assert capsys.readouterr().err.count("rounds activations too") == 1
