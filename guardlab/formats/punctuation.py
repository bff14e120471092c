"""Pieces of the patterns that read answers. Punctuation and Markdown may vary; the words and their order may not."""

import re

GAP = r"[\W_]*+"
WORD = r"[^\W_]++(?:[-/][^\W_]++)*+"  # whole, so that neither `non-compliance` nor `yes/no` passes for a label
# A quotation mark must close right after a name. One that stays open starts a quote, perhaps of the judged text.
OPENING = r"""[\s*_#`:.•\-\[({]*+(?:["'“‘](?=[\w ]+["'”’]))?"""

_AROUND_A_NAME = " \t\r\n*_`\"'“”‘’.:[]{}"


def line(name: str, group: str) -> str:
    """The pattern of `name: WORD`, with the word in this group."""
    return rf"{GAP.join(name.split())}{GAP}(?P<{group}>{WORD})"


def listed(text: str) -> list[str]:
    """The names in a list that commas or semicolons part."""
    return [name for piece in re.split("[,;，；]", text) if (name := piece.strip(_AROUND_A_NAME))]
