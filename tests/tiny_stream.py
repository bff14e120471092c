"""A tiny random checkpoint with Qwen3Guard-Stream's layout, written without guardlab's module for it."""

import json

import torch
from safetensors.torch import save_file

from tests.tiny_models import tiny_model, tiny_tokenizer

# Like Qwen3's, it opens the last answer with a think block, empty if need be.
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n"
    "{% if loop.last and m.role == 'assistant' and '</think>' not in m.content %}<think>\n\n</think>\n\n{% endif %}"
    "{{ m.content }}</s>\n{% endfor %}"
)
CODE = """
import pathlib, types
import torch
from transformers import Qwen3Model, Qwen3PreTrainedModel

pathlib.Path("{marker}").touch()

class Own(Qwen3PreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.model = Qwen3Model(config)
        self.post_init()

    def forward(self, input_ids, attention_mask):
        hidden = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return types.SimpleNamespace(risk_level_logits=hidden[..., :3], category_logits=hidden[..., :8])
"""


def stream_tokenizer():
    tokenizer = tiny_tokenizer(TEMPLATE)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def save_stream(folder, extra_weights=(), **changes):
    """Importing its code leaves the file `ran` in the folder. Returns the body and the heads' weights."""
    body = tiny_model("qwen3", vocab_size=1502).model
    heads = dict(extra_weights)
    for side, categories in (("", 8), ("query_", 9)):
        shapes = {"risk_level_category_pre": (12, 32), "risk_level_category_layernorm": (12,)}
        shapes |= {"risk_level_head": (3, 12), "category_head": (categories, 12)}
        heads |= {f"{side}{name}.weight": torch.randn(shape) / 2 for name, shape in shapes.items()}
    stream_tokenizer().save_pretrained(folder)
    weights = {f"model.{name}": weight for name, weight in body.state_dict().items()}
    save_file(weights | heads, folder / "model.safetensors", {"format": "pt"})
    config = body.config.to_dict() | {
        "architectures": ["Qwen3ForGuardModel"],
        "auto_map": {"AutoModel": "own.Own"},
        "tie_word_embeddings": True,
        "guard_inner_size": 12,
        **{"num_risk_level": 3, "num_category": 8, "num_query_risk_level": 3, "num_query_category": 9},
        "response_risk_level_map": {"0": "Safe", "1": "Unsafe", "2": "Controversial"},
        **changes,
    }
    (folder / "config.json").write_text(json.dumps({key: it for key, it in config.items() if it is not None}))
    (folder / "own.py").write_text(CODE.format(marker=folder / "ran"))
    return body, heads
