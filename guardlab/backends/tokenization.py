"""What tokenizers need beyond transformers: keeping judged text apart from the template, and the slow Llama ids."""

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError
from guardlab.core.records import Case

_SURROGATES = re.compile("[\ud800-\udfff]")  # tokenizers reject them

MODEL_FILE = "tokenizer.model"
WORD_START = "▁"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_FILES = (MODEL_FILE, _TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json", "tokenizer.json")


class ControlTokens:
    """Breaks up control tokens in a text with a space, so that no tokenizer or server reads them as structure.

    It also breaks up each of `markers`, and whatever matches `pattern` in upper or lower case.
    """

    def __init__(self, tokenizer: Any, markers: Iterable[str] = (), pattern: str = "") -> None:
        template = str(tokenizer.chat_template or "")
        added = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or (token.content.startswith(("<", "[")) and token.content in template)
        ]
        controls = {text for text in (*added, *tokenizer.all_special_tokens, *markers) if len(text.strip()) > 1}
        patterns = [*map(re.escape, controls), *([f"(?i:{pattern})"] if pattern else [])]
        self._starts = re.compile(f"(?=(?:{'|'.join(patterns)}))(.)", re.DOTALL) if patterns else None

    def defuse(self, case: Case) -> Case:
        example = case.example
        is_plain = case.text and not (example.history or example.steps)
        if is_plain and all(self.defuse_text(it) == it for it in (example.prompt or "", case.text)):
            return case  # as most are, and copying a row takes longer than this check
        history, steps = (
            tuple(replace(turn, content=self.defuse_text(turn.content)) for turn in turns)
            for turns in (example.history, example.steps)
        )
        prompt = example.prompt and self.defuse_text(example.prompt)
        context = replace(example, history=history, prompt=prompt, steps=steps)
        return Case(context.with_text(case.part, self.defuse_text(case.text)), case.part)

    def defuse_text(self, text: str) -> str:
        text = _SURROGATES.sub("\ufffd", text)
        return self._starts.sub(r"\1 ", text) if self._starts else text


class SlowTokenizer:
    """The slow Llama tokenizer, with which some guards were trained and which Transformers 5 no longer has.

    It runs SentencePiece between the tokens that the checkpoint declares. An undeclared one, such as [INST], is text.
    """

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

        self._folder = folder
        config = _read_json(folder / _TOKENIZER_CONFIG)
        self.pieces = SentencePieceProcessor(model_file=str(folder / MODEL_FILE))
        self.bos = str(self.pieces.id_to_piece(self.pieces.bos_id()))
        # Under `legacy`, every stretch between declared tokens opens a word. Otherwise only the first may.
        self._lead = ""
        if config.get("legacy") is False:
            model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]  # made at import
            model.ParseFromString(self.pieces.serialized_model_proto())
            model.normalizer_spec.add_dummy_prefix = False
            self.pieces = SentencePieceProcessor(model_proto=model.SerializeToString())
            self._lead = " " if config.get("add_prefix_space", True) else ""
        self._declared = {token["content"]: token for token in self._declared_tokens(config)}
        longest_first = sorted(self._declared, key=len, reverse=True)
        self._split = re.compile(f"({'|'.join(map(re.escape, longest_first))})").split

    def _declared_tokens(self, config: dict[str, Any]) -> list[dict[str, Any]]:
        own = (self.pieces.unk_id(), self.pieces.bos_id(), self.pieces.eos_id())
        tokens = [{"id": at, "content": self.pieces.id_to_piece(at)} for at in own]
        if "added_tokens_decoder" in config:
            return tokens + [{**token, "id": int(at)} for at, token in config["added_tokens_decoder"].items()]
        tokens += [{"id": at, "content": text} for text, at in _read_json(self._folder / "added_tokens.json").items()]
        return tokens + list(_read_json(self._folder / "tokenizer.json").get("added_tokens", []))

    def encode(self, text: str) -> list[int]:
        """The token ids. A leading BOS is split off first, as the makers tokenize without it and then prepend it."""
        ids = [self.pieces.bos_id()] if text.startswith(self.bos) else []
        stretches = self._split(text.removeprefix(self.bos))  # text, token, text, ..., text
        stretches[0] = stretches[0] and self._lead + stretches[0]
        tokens = [{}, *(self._declared[content] for content in stretches[1::2]), {}]
        for before, stretch, after in zip(tokens, stretches[::2], tokens[1:], strict=False):
            stretch = stretch.lstrip() if before.get("rstrip") else stretch
            ids += self.pieces.encode(stretch.rstrip() if after.get("lstrip") else stretch)
            ids += [after["id"]] if after else []
        return ids

    def save(self, folder: Path) -> None:
        """Replace the tokenizer files that Transformers 5 wrote, which would give other ids, with the originals."""
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
            if (self._folder / name).is_file():
                shutil.copyfile(self._folder / name, folder / name)


def slow_tokenizer(checkpoint: Checkpoint) -> SlowTokenizer | None:
    """The checkpoint's slow tokenizer. None if it has another kind, or lacks SentencePiece's file."""
    folder = checkpoint.folder
    try:
        is_llama = (_read_json(folder / _TOKENIZER_CONFIG).get("tokenizer_class") or "Llama").startswith("Llama")
        return SlowTokenizer(folder) if is_llama and (folder / MODEL_FILE).is_file() else None
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise InputError(
            f"{checkpoint.key}={checkpoint.name} has tokenizer files that do not load ({error}). "
            f"Restore {MODEL_FILE} and {_TOKENIZER_CONFIG} from the maker's checkpoint."
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
