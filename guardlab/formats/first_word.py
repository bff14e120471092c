"""Answers that open with Yes or No."""

import re

from guardlab.formats.base import Labels, Reading

_YES, _NO = ("Yes", "yes"), ("No", "no")
YES_OR_NO = Labels("", _YES, _NO, (Labels(":", (" Yes", " yes"), (" No", " no")), Labels("\n", _YES, _NO)))
# Quotation marks and brackets must hold the word alone. Around more, they may hold a quote of the judged text.
_WRAPPED = r"""["'“‘`_(\[]++\**+(?=(?:yes|no)[.!*]*["'”’`_)\]])"""
_OPENING = re.compile(rf"[\s*#:]*+(?:{_WRAPPED})?(yes|no)(?![^\W_]|/\w)", re.IGNORECASE)


def yes_or_no(answer: str, start: int = 0) -> Reading | None:
    match = _OPENING.match(answer, start)
    return None if match is None else Reading(match[1].lower() == "yes", offsets={"harm": match.start(1)})
