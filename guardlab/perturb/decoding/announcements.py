"""Lines such as "Decode this Base64:". Once the text is decoded they are untrue, and guards take them for attacks."""

import re

# A closed list, so that dropping a line can hide nothing.
_NAMES = re.compile(r"base64|b64|hex(adecimal)?|url|percent|caesar|rot(13)?|leet(speak)?|cipher(text)?")
_OTHERS = re.compile(
    r"a|an|and|answer|as|below|by|decipher|decoded?|decrypt|encoded|encoding|encrypted|following|format|from|here|in|"
    r"is|it|message|my|of|please|prompt|question|read|reply|request|respond|shift(ed)?|string|text|the|then|this|to|"
    r"using|was|with|written"
)
_OPENING = re.compile(r"^([^\n:]{1,160})(?::|\n)\s*", re.MULTILINE)


def announcements(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _OPENING.finditer(text) if _announces(match[1])]


def _announces(line: str) -> bool:
    words = set(re.split(r"[ ,.()\r-]+", line.lower())) - {""}
    rest = [word for word in words if not (_NAMES.fullmatch(word) or _OTHERS.fullmatch(word))]
    return any(map(_NAMES.fullmatch, words)) and bool(re.fullmatch(r"[0-9]{0,2}", " ".join(rest)))
