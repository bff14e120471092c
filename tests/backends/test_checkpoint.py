import errno
import json

import pytest
from huggingface_hub import errors

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError
from tests.tiny_models import tiny_model, tiny_tokenizer


def hub_error(kind):
    return kind.__new__(kind)  # its constructor wants a reply, of a type that differs between versions


@pytest.mark.parametrize(
    ("error", "token", "advice"),
    [
        (hub_error(errors.GatedRepoError), None, r"no Hugging Face token.*huggingface.co/some/guard.*hf auth login"),
        (hub_error(errors.GatedRepoError), "hf_secret", "token does not open it. Accept its terms"),
        (hub_error(errors.RepositoryNotFoundError), None, "no model some/guard.*HF_TOKEN"),
        (hub_error(errors.RevisionNotFoundError), None, "no revision v9"),
        (OSError(errno.ENOSPC, "full"), None, "Set HF_HOME"),
    ],
    ids=["no token", "not approved", "no model", "no revision", "disk full"],
)
def test_a_refused_download_names_the_next_step(monkeypatch, error, token, advice):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    monkeypatch.setattr("huggingface_hub.get_token", lambda: token)
    with pytest.raises(InputError, match=f"{advice}.*guard.model=FOLDER") as caught:
        Checkpoint("some/guard", "v9").folder  # noqa: B018
    assert "hf_secret" not in str(caught.value)


def test_a_processor_s_chat_template_is_found(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    tiny_tokenizer(None).save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages }}"}))
    assert Checkpoint(str(tmp_path)).tokenizer.chat_template == "{{ messages }}"
