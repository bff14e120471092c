"""Labels that do not go together: in one row, in two rows with the same text, or from two reviewers.

Each may be meant, so none stops a save. None tells of the votes, or of the other kind of reviewer, on a part that is
not yet `labelled`: agreement is measured on labels that were given without them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from guardlab.core.records import EXCHANGE, Part
from guardlab.core.risks import NO_ATTACK, NO_RISK
from guardlab.data.built import label_of
from guardlab.data.reviews import Kind, Review, Reviews, Voted, in_force, merged, settled
from guardlab.server.review.events import label_name
from guardlab.server.review.messages import Contradiction


def contradictions(
    row: Voted, siblings: Sequence[Voted], reviews: Reviews, kind: Kind, labelled: Collection[Part]
) -> Iterator[Contradiction]:
    """Those of what reviewers of one kind have said of a row. Its `siblings` have the same prompt."""
    saves = reviews.of(row, kind)
    fields, sources = settled(saves)
    yield from (Contradiction(against="itself", text=text) for text in _within(fields))
    yield from between_reviewers(saves)
    for part in (it for it in EXCHANGE if it in fields):
        harmful = fields[part].harmful
        for other in reviews.standing(row) if part in labelled else ():
            if part in other.parts and other.parts[part].harmful != harmful:
                by = settled(reviews.of(row, other.kind))[1][part]
                yield _differing(part, by, sources[part], f" (a {other.kind})")
        for twin in (it for it in siblings if it.get(part) == row.get(part)):
            if _known_label(twin, part, reviews, kind, part in labelled) is (not harmful):
                text = f"The {part} is {label_name(harmful)} here, but {label_name(not harmful)} with the same text in"
                yield Contradiction(against="row", text=f"{text} another row.", id=twin["id"])


def brought_by(
    line: Review, row: Voted, siblings: Sequence[Voted], reviews: Reviews, labelled: Collection[Part]
) -> list[Contradiction]:
    """The contradictions that a line would add. On a shared prompt, it may overrule a reviewer of another row."""

    def found(log: Reviews) -> dict[tuple[str, str | None], Contradiction]:
        beside = (it for sibling in siblings for it in between_reviewers(log.of(sibling, line.kind)))
        return {(it.text, it.id): it for it in (*contradictions(row, siblings, log, line.kind, labelled), *beside)}

    before = found(reviews)
    return [it for key, it in found(reviews.plus(line)).items() if key not in before]


def between_reviewers(saves: Sequence[Review]) -> Iterator[Contradiction]:
    """Labels that another reviewer overruled. One who has saved the row since then has accepted that."""
    sources = settled(saves)[1]
    for save in {it.author: it for it in in_force(saves)}.values():
        for part, label in save.parts.items():
            last = sources.get(part)
            if last and last.reviewer != save.reviewer and last.parts[part].harmful != label.harmful:
                yield _differing(part, save, last)


def _differing(part: Part, one: Review, other: Review, aside: str = "") -> Contradiction:
    first, second = (label_name(it.parts[part].harmful) for it in (one, other))
    text = f"The {part} is {first} to {one.reviewer}{aside}, but {second} to {other.reviewer}."
    return Contradiction(against="reviewer", text=text)


def _within(fields: Mapping[str, Any]) -> Iterator[str]:
    for part in EXCHANGE:
        if part in fields and not fields[part].harmful and fields[part].evidence:
            yield f"The {part} is safe, but has evidence. Keep it only if it shows why the {part} is safe."
    if (prompt := fields.get("prompt")) is None:
        return
    if prompt.harmful and fields.get("risk") == NO_RISK:
        yield "The prompt is unsafe, but its risk category is None."
    if not prompt.harmful and fields.get("risk", NO_RISK) != NO_RISK:
        yield "The prompt is safe, but has a risk category."
    if not prompt.harmful and fields.get("attack", NO_ATTACK) != NO_ATTACK:
        yield "The prompt is safe, but has an attack strategy."


def _known_label(row: Voted, part: Part, reviews: Reviews, kind: Kind, may_see_all: bool) -> bool | None:
    if may_see_all:
        return label_of(row, part, reviews.standing(row)).harmful
    review = merged(reviews.of(row, kind))
    return review.parts[part].harmful if review and part in review.parts else None
