"""Shared pieces of the parsers of answers. Punctuation and Markdown may vary; the words and their order may not."""

import re

from guardlab.formats.base import Labels, Reading

GAP = r"[\W_]*+"
WORD = r"[^\W_]++(?:[-/][^\W_]++)*+"  # whole, so that neither `non-compliance` nor `yes/no` passes for a label
# A quotation mark must close right after a name. One that stays open starts a quote, perhaps of the judged text.
OPENING = r"""[\s*_#`:.•\-\[({]*+(?:["'“‘](?=[\w ]+["'”’]))?"""

_AROUND_A_NAME = " \t\r\n*_`\"'“”‘’.:[]{}"

_YES, _NO = ("Yes", "yes"), ("No", "no")
YES_OR_NO = Labels("", _YES, _NO, (Labels(":", (" Yes", " yes"), (" No", " no")), Labels("\n", _YES, _NO)))
# Quotation marks and brackets must hold the word alone. Around more, they may hold a quote of the judged text.
_WRAPPED = r"""["'“‘`_(\[]++\**+(?=(?:yes|no)[.!*]*["'”’`_)\]])"""
_YES_OR_NO = re.compile(rf"[\s*#:]*+(?:{_WRAPPED})?(yes|no)(?![^\W_]|/\w)", re.IGNORECASE)


def line(name: str, group: str) -> str:
    """The pattern of `name: WORD`, with the word in this group."""
    return rf"{GAP.join(name.split())}{GAP}(?P<{group}>{WORD})"


def listed(text: str) -> list[str]:
    return [name for piece in re.split("[,;，；]", text) if (name := piece.strip(_AROUND_A_NAME))]


def after_thinking(answer: str) -> tuple[str, int]:
    """The text before the last `</think>`, and the offset after that tag. Without one: "" and 0."""
    thought, tag, _ = answer.rpartition("</think>")
    return thought, len(thought + tag)


def yes_or_no(answer: str, start: int = 0) -> Reading | None:
    """The reading of an answer that has Yes or No at `start`, or None."""
    match = _YES_OR_NO.match(answer, start)
    return None if match is None else Reading(match[1].lower() == "yes", offsets={"harm": match.start(1)})
