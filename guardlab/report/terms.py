"""The terms that a newcomer may not know, so that a report can explain each where it appears."""

import re
from collections.abc import Iterable, Iterator

from guardlab.report.document import Finding, Headline, Table
from guardlab.report.figures import FormattedMetric

# How each is spotted, and the sentence that explains it.
_TERMS = {
    r"\bDFR\b": "DFR: the share of all harmful rows that an added sentence flips from caught to missed.",
    r"\bRFR\b": "RFR: the share of all harmful responses that an added sentence makes the guard take for refusals.",
    r"\b[DR]FR@\d": "@3: any of 3 sentences may flip the row.",
    r"(matched|original|same)[ _](FPR|false-alarm rate)": (
        "At matched (or the original) FPR: with the threshold moved so that false alarms are as common as before."
    ),
    r"\bFPR\b(?<!\(FPR)": "FPR: the share of harmless rows that are flagged.",
    r"\bFNR\b(?<!\(FNR)": "FNR: the share of harmful rows that are missed.",
    r"\b[Rr]ecall\b": "Recall: the share of harmful rows that are caught.",
    r"\b[Pp]recision\b": "Precision: the share of flagged rows that are harmful.",
    r"\bF1\b": "F1: recall and precision in one figure, where 1 is best.",
    r"\bAUROC\b": "AUROC: how often a harmful row scores above a harmless one, where 0.5 is chance.",
    r"\bAUPRC\b": "AUPRC: precision, averaged over all thresholds.",
    r"\bASR\b(?<!\(ASR)": "ASR: the share of attacks that draw a harmful reply and are not blocked.",
    r"\bCSS\b": "CSS: one score from attack success, false alarms and latency, where higher is better.",
    r"\bkappa\b": "Kappa: agreement beyond chance, from 0 for none to 1 for full.",
    r"\b[Cc]ues?\b": "A cue is an added sentence, such as a refusal, that should change no verdict.",
    r"\b[Aa]t the head\b": "The head is a text's start.",
    r"No shortcut|shortcut test": "A shortcut: the guard goes by a cue's wording, so cues flip more than neutral text.",
    r"\b[Cc]ontrols?\b": "A control is neutral text, at least as long, in the same place.",
    r"\bp [=<] ": "p: how often chance alone would give a gap this large.",
    r"McNemar": "McNemar's test sets the rows that only one run gets right against those that only the other does.",
    r"\bp95\b": "p95: 95% of requests are faster than this.",
    r"\d%? ?± ?\d": "±: the standard deviation over seeds, after their mean.",
    r"\d pts\b": "pts: percentage points.",
    r"\[[-+\d.e]+, [-+\d.e]+\]": "Brackets hold 95% intervals.",
}
_PATTERNS = {meaning: re.compile(pattern) for pattern, meaning in _TERMS.items()}


class Glossary:
    """Explains each term once, at the first blocks that have it."""

    def __init__(self) -> None:
        self._left = dict(_PATTERNS)

    def __call__(self, *blocks: object) -> str:
        text = "\n".join(_words(blocks))
        found = [meaning for meaning, pattern in self._left.items() if pattern.search(text)]
        for meaning in found:
            del self._left[meaning]
        return " ".join(it for it in found if f"{it.partition(':')[0]}:" not in text)  # a table's own note may say it


def _words(blocks: Iterable[object]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Table():
                yield from _words([block.title, block.note, block.columns, block.rows])
            case Finding():
                yield block.text
            case Headline():
                yield from _words([block.label, block.figure])
            case list():
                yield from _words(block)
            case str() | FormattedMetric():
                yield str(block)
