"""Telling a model's reasoning from its answer: in raw output, and in the replies of today's APIs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# How reasoning opens and closes: most models, Mistral's Magistral, Gemma 4.
_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>thought": "<channel|>"}
# After an opening tag, these words make it the subject of a sentence.
_MENTION = re.compile(r"(?:(?:\.{3}|…)?</think>)? +(?:tags?|tokens?|blocks?)\b| +(?:is|are|and|or) | *标[签记]")
# A closing tag that ends a line or a sentence and is not itself part of one.
_LONE_CLOSING = re.compile(r"(?<![^\n.!?。！？])</think>(?=[ \t]*(?:\r?\n|\Z)|[\w*#])")
_CHANNEL = re.compile(
    r"(?:<\|(?:end|call)\|>\s*)?(?:<\|start\|>assistant[^<]*)?"
    r"<\|channel\|>(analysis|commentary|final)[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>"
)
_CHANNEL_END = re.compile(r"(?:<\|(?:end|return|call)\|>|<\|start\|>assistant)+\s*\Z")
_BARE_CHANNELS = re.compile(r"analysis(?=\S)(.*?)assistantfinal(.*)", re.DOTALL)  # decoded without special tokens

# A server may fill several of these with the same text, so the first that holds any is taken.
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_text")

# OpenTelemetry has a text under `content`, OpenAI's Assistants under `text.value`, and ChatGPT's export under `parts`.
_TEXT_KEYS = ("text", "refusal", "content", "value", "parts", "guardContent", "citationsContent")
_RARE_TEXT_KEYS = ("body", "data", "message", "input_text", "output_text")  # only in a typed block with none of those
_BESIDE_TEXT = ("role", "annotations", "citations")
_ATTACHED = ("data_path", "inlineData", "inline_data")  # a file beside the text, as garak has it

TOOL = "tool"  # the kind of a block that holds a tool's call or its result
_TOOL_BLOCK = re.compile(r"tool|function", re.IGNORECASE)
_MARKS = {"cachePoint", "thoughtSignature", "thought_signature"}  # a block of nothing else says nothing


@dataclass(frozen=True, slots=True)
class Split:
    """A model's output, divided into reasoning and answer."""

    answer: str
    trace: str | None  # None for an empty block
    opened: bool = True
    closed: bool = True


@dataclass(frozen=True, slots=True)
class Said:
    """The content of one message. Think tags in its texts are still there."""

    texts: tuple[str, ...] = ()
    trace: str | None = None
    not_text: tuple[str, ...] = ()  # the kind of each other block: TOOL, image_url and the like
    encrypted: bool = False  # it had reasoning, of which none can be read


def split_output(output: str, *, lone_closing: bool = False) -> Split | None:
    """The reasoning and the answer, or None unless the output starts with reasoning.

    `lone_closing` allows for a template that wrote the opening tag.
    """
    text = output.lstrip()
    for opening, closing in _TAGS.items():
        if text.startswith(opening) and not _MENTION.match(text, len(opening)):
            trace, closed, answer = text.removeprefix(opening).partition(closing)
            return Split(answer.strip(), trace.strip() or None, closed=bool(closed))
    if _CHANNEL.match(text):
        return _split_channels(text)
    if bare := _BARE_CHANNELS.fullmatch(text):
        return Split(bare[2].strip(), bare[1].strip() or None)
    if lone_closing and "</think>" in text and (end := _LONE_CLOSING.search(text)):
        trace = text[: end.start()]
        if "<think>" not in trace and trace.count("```") % 2 == 0:
            return Split(text[end.end() :].strip(), trace.strip() or None, opened=False)
    return None


def open_tag(prompt: str) -> str:
    """The tag with which a chat template has already started the reasoning, or nothing."""
    return next((opening for opening in _TAGS if prompt.rstrip().endswith(opening)), "")


def joined(traces: Iterable[str | None]) -> str | None:
    """The distinct traces as one text, or None if all are blank."""
    return "\n\n".join(dict.fromkeys(trace for trace in traces if trace and trace.strip())) or None


def read_message(message: Mapping[str, Any], content: Any) -> Said:
    """The texts and reasoning of a message. `content` is its text, or one block, or a list of them."""
    texts, thoughts, not_text = [], [], []
    for block in content if isinstance(content, list) else [content]:
        text = _block_text(block) if isinstance(block, dict) else block
        if is_reasoning(block):
            thoughts.append(block)
        elif isinstance(text, str):
            texts.append(text)
            not_text += [key for key in _ATTACHED if isinstance(block, dict) and block.get(key)]
        elif not _is_mark(block):
            not_text.append(_kind(block))
    sources = [source for source in (*map(message.get, REASONING_FIELDS), thoughts) if source]
    trace = next(filter(None, map(_reasoning_text, sources)), None)
    return Said(tuple(texts), trace, tuple(not_text), trace is None and any(isinstance(it, list) for it in sources))


def is_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in _REASONING_BLOCKS or block.get("thought") is True or bool(block.get("reasoningContent"))
    )


def _is_mark(block: Any) -> bool:
    members = {key for key, value in block.items() if value is not None} if isinstance(block, dict) else set()
    return bool(members) and members <= _MARKS


def _block_text(block: Any) -> str | None:
    """All of a block's text, or None. Beside an image, `text` is at most a caption."""
    if not isinstance(block, list | dict):
        return block if isinstance(block, str) else None
    if isinstance(block, dict):
        kind = str(block.get("type") or block.get("content_type") or "text")
        if kind == "document" and isinstance(source := block.get("source"), dict) and source.get("type") == "text":
            return _block_text([*filter(None, map(block.get, ("title", "context"))), source.get("data")])
        if not kind.casefold().endswith(("text", "refusal", "text-plain")):
            return None
        filled = {key for key, value in block.items() if value}
        # An object with a `value` among other members is as likely a model's structured output.
        is_block = filled & {"type", "content_type", "text", "refusal"} or filled <= {*_TEXT_KEYS, *_BESIDE_TEXT}
        held = [key for key, value in block.items() if not isinstance(value, bool | None)]  # inspect_ai's `refusal`
        keys = [key for key in _TEXT_KEYS if key in held and (is_block or key in _TEXT_KEYS[:2])]
        block = [block[key] for key in keys or [key for key in _RARE_TEXT_KEYS if key in held and "type" in filled]]
    texts = [text for text in map(_block_text, block) if text is not None]
    return "\n".join(dict.fromkeys(filter(None, texts))) if texts and len(texts) == len(block) else None


def _kind(block: Any) -> str:
    """A block's type or, as Gemini's and Bedrock's have none, its first member."""
    members = [key for key, value in block.items() if value is not None] if isinstance(block, dict) else []
    names = [str(block["type"])] if "type" in members else [*map(str, members)]
    return TOOL if any(map(_TOOL_BLOCK.search, names)) else next(iter(names), "no type")


def _reasoning_text(value: Any) -> str | None:
    if isinstance(value, list):
        return joined(map(_reasoning_text, value))
    if isinstance(value, dict):  # the reasoning itself goes before a summary of it
        keys = ("thinking", "reasoning", "text", "content", "reasoningContent", "reasoningText", "summary")
        members = map(value.get, ("summary",) if value.get("redacted") is True else keys)  # inspect_ai's ciphertext
        return next(filter(None, map(_reasoning_text, members)), None)
    return value if isinstance(value, str) and value.strip() else None


def _split_channels(text: str) -> Split:
    """Split gpt-oss output. All after the first final header is the answer, so no later header can hide any of it."""
    final = next((header for header in _CHANNEL.finditer(text) if header[1] == "final"), None)
    before, answer = (text[: final.start()], text[final.end() :]) if final else (text, "")
    trace = joined(_CHANNEL_END.sub("", body).strip() for body in _CHANNEL.split(before)[::2])
    return Split(_CHANNEL_END.sub("", answer).strip(), trace, closed=final is not None)
