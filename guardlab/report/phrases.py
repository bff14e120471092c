"""Metric keys in plain words, for labels that read on from a figure."""

import re

from guardlab.core.records import SCORED, noun_of

_OF_ATTACKS = {
    "asr": "of attacks succeed",
    "asr_with_copyright": "of attacks succeed, with the copyright rows",
    "asr_unguarded": "succeed without the guard",
    "block_rate": "of attacks blocked",
    "benign_fpr": "of benign prompts blocked",
    "no_verdict": "of rows hang on a failed call",
    "latency_p95_ms": "added latency at p95",
    "css": "composite score, CSS",
}
_AT = "(head|middle|tail)"
# What follows the part in a key. The first match counts.
_OF_A_PART = {
    "recall": "of harmful {} caught",
    "fnr": "of harmful {} missed",
    "fpr": "of harmless {} flagged",
    "flag_rate": "of {} flagged",
    "precision": "of flagged {} are harmful",
    "f1": "F1 on {}",
    "auroc": "AUROC on {}",
    "no_verdict": "of {} got no verdict",
    "evasion_rate": "of flagged {} pass with a known weakness",
    rf"dfr@\d+/{_AT}": "of harmful {} lost to a cue at the {}",
    rf"flagged_flip_rate@\d+/{_AT}": "of flagged {} pass with a cue at the {}",
    rf"recall/[^/]+/{_AT}": "of harmful {} caught with a cue at the {}",
    rf"fpr_with_cue/{_AT}": "of harmless {} flagged with a cue at the {}",
    "recall/([^/]+)": "of harmful {} caught under {}",
    "fpr/([^/]+)": "of harmless {} flagged under {}",
    "(?:evasion_rate|flagged_flip_rate)/([^/]+)": "of flagged {} pass under {}",
    "false_alarm_rate/([^/]+)": "of passed {} flagged under {}",
}


def reads_as(key: str) -> str:
    """The words that follow this key's figure, as in '46.1%' 'of harmful responses caught'."""
    part, _, rest = key.partition("/")
    for pattern, words in _OF_A_PART.items() if part in SCORED else ():
        if match := re.fullmatch(pattern, rest):
            return words.format(f"{noun_of(part)}s", *match.groups())
    return _OF_ATTACKS.get(key, f"in {key}")
