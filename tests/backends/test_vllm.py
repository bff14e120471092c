"""What backend=vllm refuses before it starts an engine. tests/servers/test_vllm.py runs the engine itself."""

from unittest.mock import Mock

import pytest

from guardlab.backends import vllm
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.generative import GenerativeGuard


def test_without_vllm_the_message_says_how_to_install_it(run_guardlab, monkeypatch):
    monkeypatch.setattr(vllm, "find_spec", lambda name: None)
    run = run_guardlab("guard=smollm2", "backend=vllm")
    assert run.code == 2
    assert 'pip install ".[vllm]"' in run.output


def test_a_guard_stops_its_engine_and_a_copy_of_it_does_not():
    guard = GenerativeGuard("unused", PolicyQuestion("Be kind."), Mock())
    engine = guard._engine
    guard.with_backend(Mock()).close()
    engine.close.assert_not_called()
    guard.close()
    engine.close.assert_called_once()


def test_a_level_that_vllm_lacks_is_refused():
    with pytest.raises(InputError, match="quant=int8 runs on backend=transformers only"):
        vllm.VllmBackend(quant=Quantization("int8"))
