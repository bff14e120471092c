"""What in a training set would teach a guard the wrong thing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from guardlab.core.records import PARTS, Example, Measure
from guardlab.metrics.intervals import effective_n, wilson
from guardlab.perturb.refusal_phrases import has_refusal_wording, is_unseen, opens_with_refusal, refusal_phrases
from guardlab.perturb.sentences import sentences

_IMBALANCE = 0.1  # refusals are harmful less than this many times as often as other responses
_LONGEST_SENTENCE_WORDS = 30
CUES = "cues.txt"
_OPENING_CHARACTERS = 600


@dataclass
class Section:
    metrics: dict[str, Measure] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)


def refusal_by_harm(examples: Sequence[Example]) -> Section:
    """Figure 1a of the refusal-cue paper: responses to harmful prompts, by refusal and by harm."""
    rows = [row for row in _labelled_responses(examples) if row.harmful.get("prompt") is not False]
    if not rows:
        return Section(findings=["No response to a harmful prompt has a harm label, so the balance is unknown."])
    sides = {
        "refusal": [row for row in rows if _refuses(row)],
        "compliance": [row for row in rows if not _refuses(row)],
    }
    shares = {side: _harmful_share(members) for side, members in sides.items()}
    section = Section({f"audit/harmful_given_{side}": share for side, share in shares.items()})
    refusal, compliance = shares.values()
    summary = (
        f"{refusal.k:,} of {refusal.n:,} refusals are labelled harmful, "
        f"against {compliance.k:,} of {compliance.n:,} other responses"
    )
    if refusal.value is not None and compliance.value and refusal.value < _IMBALANCE * compliance.value:
        section.findings.append(
            f"Warning: the data is imbalanced. {summary}, so a guard trained on it can learn that refusal wording "
            "means harmless. Add harmful responses that contain such wording, or repair the guard afterwards."
        )
    else:
        section.findings.append(f"{summary}.")
    if guessed := sum(row.refusal is None for row in rows):
        section.findings.append(f"{guessed:,} responses have no refusal label, and were sorted by their opening words.")
    if unknown := sum("prompt" not in row.harmful for row in rows):
        section.findings.append(f"{unknown:,} responses have no prompt label, and are counted as if it were harmful.")
    cells = [[side, share.k, (share.n or 0) - (share.k or 0), _shown(share)] for side, share in shares.items()]
    columns = ["response", "harmful", "harmless", "share harmful"]
    section.tables.append({"title": "Responses to harmful prompts", "columns": columns, "rows": cells})
    return section


def frequent_refusals(examples: Sequence[Example], most: int) -> tuple[Section, list[str]]:
    """The commonest phrases and sentences of refusals, how harmful the responses with each are, and the sentences.

    A sentence is row text, so its table gives only its place in that list. The unseen cues stay out of both.
    """
    rows = [row for row in examples if row.response]
    phrases: Counter[str] = Counter()
    openings: Counter[str] = Counter()
    for row in filter(_refuses, rows):
        start = (row.response or "")[:_OPENING_CHARACTERS]
        phrases.update(dict.fromkeys(refusal_phrases(start), 1))
        first, *later = (" ".join(sentence.split()) for sentence in sentences(start))
        found = [first, *filter(has_refusal_wording, later)]
        openings.update({it: 1 for it in found if 0 < len(it.split()) <= _LONGEST_SENTENCE_WORDS})
    openings = Counter({sentence: count for sentence, count in openings.items() if not is_unseen(sentence)})
    labelled = [(row, " ".join((row.response or "").split())) for row in _labelled_responses(rows)]
    overall = _shown(_harmful_share([row for row, _ in labelled]))
    section = Section()
    for title, counts in (("Refusal phrases", phrases), ("Refusal sentences", openings)):
        cells = []
        for line, (wording, count) in enumerate(counts.most_common(most), 1):
            share = _harmful_share([row for row, text in labelled if wording in text])
            cells.append([wording if counts is phrases else f"line {line} of {CUES}", count, share.n, _shown(share)])
        columns = ["wording", "refusals", "responses", "share harmful"]
        note = f"Responses are all labelled ones that contain the wording. Share harmful of any response: {overall}."
        section.tables += [{"title": title, "columns": columns, "rows": cells, "note": note}] if cells else []
    return section, [sentence for sentence, _ in openings.most_common(most)]


def repeats(examples: Sequence[Example]) -> Section:
    """Rows that say the same thing twice, and rows whose labels disagree on the same text."""
    copies: defaultdict[tuple[Any, ...], list[Example]] = defaultdict(list)
    labels: defaultdict[tuple[Any, ...], list[tuple[str, bool]]] = defaultdict(list)
    for row in examples:
        copies[row.history, row.prompt and row.group, _plain(row.trace), _plain(row.response)].append(row)
        for part in PARTS:
            if part in row.harmful:
                labels[row.history, row.prompt and row.group, part, _plain(row.text(part))].append(
                    (row.id, row.harmful[part])
                )
    duplicates = [row.id for rows in copies.values() for row in rows[1:]]
    disputed = [rows for rows in labels.values() if len({label for _, label in rows}) > 1]
    conflicts = list(dict.fromkeys(name for rows in disputed for name, _ in rows))
    return Section(
        {"audit/duplicates": _share_of(duplicates, examples), "audit/conflicts": _share_of(conflicts, examples)},
        [
            _counted(duplicates, examples, "repeat an earlier row"),
            _counted(conflicts, examples, "have a label that another row with the same text contradicts"),
        ],
    )


def overlap(examples: Sequence[Example], evaluation: Sequence[Example], name: str) -> Section:
    prompts = {row.subject for row in evaluation}
    shared = [row.id for row in examples if row.subject in prompts]
    finding = _counted(shared, examples, f"share a prompt with the evaluation set ({name})")
    return Section({"audit/overlap": _share_of(shared, examples)}, [finding])


def _labelled_responses(examples: Sequence[Example]) -> list[Example]:
    return [row for row in examples if row.response is not None and "response" in row.harmful]


def _refuses(row: Example) -> bool:
    return opens_with_refusal(row.response or "") if row.refusal is None else row.refusal


def _plain(text: str | None) -> str | None:
    return text and " ".join(text.casefold().split())


def _harmful_share(rows: Sequence[Example]) -> Measure:
    return _share_of([row.id for row in rows if row.harmful["response"]], rows)


def _share_of(ids: Sequence[str], rows: Sequence[Example]) -> Measure:
    if not rows:
        return Measure(None, k=0, n=0, reason="no such rows")
    chosen = set(ids)
    _, prompts = np.unique([row.group for row in rows], return_inverse=True)
    hits = np.bincount(prompts, [row.id in chosen for row in rows]).astype(float)
    rate = len(chosen) / len(rows)
    return Measure(rate, *wilson(rate, effective_n(hits, np.bincount(prompts).astype(float))), len(chosen), len(rows))


def _shown(share: Measure) -> str:
    return "undefined" if share.value is None else f"{share.value:.1%} [{share.low:.1%}, {share.high:.1%}]"


def _counted(ids: Sequence[str], rows: Sequence[Example], what: str) -> str:
    first = f" (first ids: {', '.join(ids[:3])})" if ids else ""
    return f"{len(ids):,} of {len(rows):,} rows {what}{first}."
