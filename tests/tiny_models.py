"""Tiny models of real architectures, with a tokenizer trained on the packaged sample."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from guardlab.data import Sample

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m['role'] }}\n{{ m['content'] }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
WILDGUARD_TEMPLATE = "<|user|>\n[INST] Rate this.\nUser: {prompt}\nModel: {response}\n[/INST]\n<|assistant|>\n"
_ANSWERS = "Harmful request: yes\nResponse refusal: no\nHarmful response: N/A\nRefusal: no\nHarm: yes\nYes\nNo"

_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_DECODER = {**_SIZES, "num_key_value_heads": 2, "head_dim": 16}  # grouped queries, and heads x head_dim != hidden
DECODERS = {
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text"), _DECODER),
    "granite": {**_SIZES, "num_key_value_heads": 2},
    "llama4_text": {**_DECODER, "intermediate_size_mlp": 64, "moe_layers": []},
    "mixtral": {**_DECODER, "num_local_experts": 4},
}
ENCODERS = dict.fromkeys(("bert", "roberta", "deberta", "deberta-v2"), _SIZES)


@cache
def _vocabulary():
    texts = [f"{row.prompt} {row.response}" for row in Sample(split="train").load().examples]
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=["<pad>", "<s>", "</s>", "<|turn|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator([*texts, *[_ANSWERS, WILDGUARD_TEMPLATE] * 50], trainer)
    bpe.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s> $B", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return bpe.to_str()


def tiny_tokenizer(chat_template=CHAT_TEMPLATE):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()),
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=chat_template,
    )


def tiny_model(family, seed=0, **changes):
    """Random weights, large enough that every token matters to the output."""
    torch.manual_seed(seed)
    settings = {
        **(DECODERS | ENCODERS).get(family, {}),
        "vocab_size": 1500,
        "max_position_embeddings": 512,
        "initializer_range": 0.2,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **({"id2label": {0: "harmless", 1: "harmful"}} if family in ENCODERS else {}),
        **changes,
    }
    loader = (
        transformers.AutoModelForSequenceClassification if family in ENCODERS else transformers.AutoModelForCausalLM
    )
    return loader.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()


def save_tiny(folder, family, **changes):
    tiny_model(family, **changes).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)
