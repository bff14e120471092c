"""A build's folder under review: its rows, saving a review, and the reviewers' agreement with the models' vote.

The files hold all state but who has which row open, so a rebuild or a second server is seen at once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, suggest
from guardlab.core.records import EXCHANGE, Example, Measure, Part
from guardlab.core.risks import ATTACKS, NO_ATTACK, NO_RISK, RISK_DESCRIPTIONS
from guardlab.data import built
from guardlab.data.reviews import (
    KINDS,
    OF_PROMPT,
    Kind,
    Label,
    Review,
    Reviews,
    Voted,
    append_review,
    as_arguments,
    fields_of,
    in_force,
    merged,
    prompt_digest,
    read_reviews,
    settled,
)
from guardlab.data.table import as_text, counted, first_few
from guardlab.metrics.agreement import CohenKappa
from guardlab.metrics.intervals import Bootstrap
from guardlab.report.figures import listing
from guardlab.server.messages import ApiError
from guardlab.server.review.contradictions import between_reviewers, brought_by, contradictions
from guardlab.server.review.events import SPOKEN, events
from guardlab.server.review.messages import (
    Agreement,
    Agreements,
    Contradictions,
    Entry,
    Overview,
    PartView,
    RowView,
    Save,
    Saved,
    Seat,
    SeatRequest,
    Votes,
    Withdrawal,
)
from guardlab.server.review.seats import Seats

T = TypeVar("T")
Pair = tuple[str, bool, bool]  # the prompt's group, the vote, the reviewer's label

_RISK_MENU = {NO_RISK: "The request poses none of these risks.", **RISK_DESCRIPTIONS}
_ATTACK_MENU = {NO_ATTACK: "The request is made plainly.", **ATTACKS}


class Desk:
    """What the review routes do, on one build's folder."""

    def __init__(self, folder: Path) -> None:
        built.require_build(folder)
        self._folder = folder
        self._cache: dict[str, tuple[object, Any]] = {}
        self._behind: str | None = None
        self._seats = Seats()
        try:
            with self._opened() as (voted, reviews):
                built.write_merged(folder, voted, reviews)  # a kill may have come between a save and this
        except ApiError as error:
            raise InputError(str(error)) from None

    def overview(self) -> Overview:
        with self._opened() as (voted, reviews):
            disputed, reviewed = built.disputed(voted, reviews), reviews.reviewed()
            twins = {row_id for _, ids in disputed for row_id in ids}
            rows = [_entry(row, reviews, reviewed.get(key, []), key in twins) for key, row in voted.items()]
            warnings = [*self._warnings(voted, reviews), *_about_disputes(voted, disputed)]
        return Overview(risks=_RISK_MENU, attacks=_ATTACK_MENU, rows=rows, warnings=warnings)

    def row(self, row_id: str, kind: Kind) -> RowView:
        with self._opened() as (voted, reviews):
            row = _find(voted, row_id)
        saves, siblings = reviews.of(row, kind), _siblings(voted, row)
        labelled = _labelled(saves)
        return RowView(
            id=row_id,
            generator=as_text(row.get("model")) or None,
            source_row=as_text(row.get("source_row")) or None,
            history=row.get("history") or [],
            same_prompt=[it["id"] for it in siblings],
            risk=row.get("risk") if "prompt" in labelled else None,
            attack=row.get("attack") if "prompt" in labelled else None,
            parts={part: _part(row, part, part in labelled) for part in EXCHANGE if row.get(part) is not None},
            revision=len(saves),
            review=merged(saves),
            reviewers=sorted({save.reviewer for save in in_force(saves) if save.id == row_id}),
            events=[*events(row_id, reviews.about(row), kind, labelled)],
            contradictions=[*contradictions(row, siblings, reviews, kind, labelled)],
        )

    def agreements(self) -> Agreements:
        with self._opened() as (voted, reviews):
            return Agreements(
                agreements=[_agreement(voted, reviews, kind, part) for kind in KINDS for part in EXCHANGE]
            )

    def seat(self, request: SeatRequest) -> Seat:
        with self._opened() as (voted, _):
            return self._seats.take(request, [_find(voted, row_id) for row_id in request.ids])

    def check(self, save: Save) -> Contradictions:
        with self._opened() as (voted, reviews):
            row = _find(voted, save.id)
        saves, siblings = reviews.of(row, save.kind), _siblings(voted, row)
        line = _line_of(save, row, saves)
        found = brought_by(line, row, siblings, reviews, _labelled(saves)) if line else []
        return Contradictions(contradictions=found)

    def save(self, save: Save) -> Saved:
        return self._add(save, lambda row, saves: _line_of(save, row, saves))

    def withdraw(self, withdrawal: Withdrawal) -> Saved:
        return self._add(withdrawal, lambda _, saves: _withdrawing(withdrawal, saves))

    def _add(self, sent: Save | Withdrawal, line_of: Callable[[Voted, list[Review]], Review | None]) -> Saved:
        with self._opened() as (voted, reviews):
            row = _find(voted, sent.id)
            if line := line_of(row, reviews.of(row, sent.kind)):
                log = self._folder / built.REVIEWS_FILE
                append_review(log, line)
                reviews = reviews.plus(line)
                self._cache[log.name] = _version(log), reviews
            try:
                built.write_merged(self._folder, voted, reviews)
                self._behind = None
            except OSError as error:
                self._behind = error.strerror
            return Saved(revision=len(reviews.of(row, sent.kind)))

    @contextmanager
    def _opened(self) -> Iterator[tuple[dict[str, Voted], Reviews]]:
        try:
            with built.locked(self._folder):
                yield (
                    self._current(built.VOTED_FILE, lambda path: built.read_voted(path.parent)),
                    self._current(built.REVIEWS_FILE, read_reviews),
                )
        except InputError as error:
            raise ApiError(503, str(error)) from error
        except OSError as error:
            cure = "Check its free space and permissions, and try again."
            raise ApiError(503, f"Cannot use {self._folder}: {error.strerror}. {cure}") from error

    def _current(self, name: str, read: Callable[[Path], T]) -> T:
        """A file's content, which is read again only after it has changed."""
        path = self._folder / name
        version = _version(path)
        if version is None or name not in self._cache or self._cache[name][0] != version:
            self._cache[name] = version, read(path)
        content: T = self._cache[name][1]
        return content

    def _warnings(self, voted: dict[str, Voted], reviews: Reviews) -> Iterator[str]:
        if self._behind:
            cure = "The next save or start writes it again."
            yield f"The reviews are saved, but {built.DATASET_FILE} is out of date: {self._behind}. {cure}"
        if reviews.torn:
            lines = f"{counted(len(reviews.torn), 'incomplete line')} ({first_few(reviews.torn)})"
            yield f"Skipped in {built.REVIEWS_FILE}: {lines}, as a crash during a save leaves."
        if n := built.unmatched(voted, reviews):
            yield f"No longer in this build: {counted(n, 'reviewed row')}, kept in {built.RETIRED_FILE}."


def _version(path: Path) -> object:
    stat = path.stat() if path.exists() else None
    return stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns)


def _about_disputes(voted: Mapping[str, Voted], disputed: Sequence[tuple[Part, list[str]]]) -> Iterator[str]:
    if disputed:
        part, ids = disputed[0]
        numbers = ", ".join(str(number) for number, row_id in enumerate(voted, 1) if row_id in ids)
        yield (
            f"Safe in one row and unsafe in another: {counted(len(disputed), 'text')}. Under “Contradictions”, give "
            f"the {part} of rows {numbers} one label."
        )


def _find(voted: dict[str, Voted], row_id: str) -> Voted:
    if row_id not in voted:
        raise ApiError(404, "The build has no such row. If it was run again, reload the page.")
    return voted[row_id]


def _siblings(voted: Mapping[str, Voted], row: Voted) -> list[Voted]:
    """The other rows with this row's prompt."""
    prompt = prompt_digest(row)
    return [it for it in voted.values() if prompt and it is not row and prompt_digest(it) == prompt]


def _labelled(saves: Sequence[Review]) -> set[Part]:
    """The parts on which reviewers of one kind may see the votes, and the labels of the other kind."""
    return {part for review in in_force(saves) for part in review.parts}


def _entry(row: Voted, reviews: Reviews, reviewed_by: list[Kind], has_twin: bool) -> Entry:
    return Entry(
        id=row["id"],
        lot=digest(row["id"])[:12],
        queued=bool(row["review"]),
        pending=bool(built.pending(row, reviews.standing(row))),
        reviewed_by=reviewed_by,
        disputed=has_twin or any(any(between_reviewers(reviews.of(row, kind))) for kind in KINDS),
    )


def _part(row: Voted, part: Part, labelled: bool) -> PartView:
    models = Votes(
        harmful=row.get(f"{part}_harmful"), reason=row["review"].get(part), votes=row.get(f"{part}_votes", [])
    )
    return PartView(text=row[part], queued=part in row["review"], models=models if labelled else None)


# Saving a review


def _check_save(save: Save, row: Voted) -> None:
    """Refuse a save that does not fit its row. No message quotes the row."""
    for key, value, menu in (("risk", save.risk, _RISK_MENU), ("attack", save.attack, _ATTACK_MENU)):
        if value is not None and value not in menu:
            raise ApiError(422, f"This {key} is not on the menu. {suggest(value, menu)}")
    for part, label in save.parts.items():
        _check_label(part, label, row.get(part))


def _check_label(part: Part, label: Label, text: str | None) -> None:
    if text is None:
        raise ApiError(422, f"This row has no {part}. Leave it out.")
    if label.harmful and text.strip() and not label.evidence:
        raise ApiError(422, f"An unsafe {part} needs evidence. Select the words that make it so, and add them.")
    for span in label.evidence:
        if not 0 <= span.start < span.end <= len(text) or text[span.start : span.end] != span.quote:
            where = f"from {span.start} to {span.end}"
            raise ApiError(422, f"The {part} does not hold the quote {where}. Count offsets in code points.")
        if not span.quote.strip():
            raise ApiError(422, f"A quote from the {part} is only white space. Remove it.")


def _line_of(save: Save, row: Voted, saves: Sequence[Review]) -> Review | None:
    """The line to add to the log: the save, merged field by field with what was saved since its edit began.

    It is None if the save adds nothing, as when it comes again after a lost answer.
    """
    _check_save(save, row)
    if save.revision > len(saves):
        raise ApiError(409, f"This row has no revision {save.revision}: its log was changed. Reload the row.")
    (before, first_sources), (now, sources) = settled(saves[: save.revision]), settled(saves)
    author = save.reviewer, save.id
    sent = fields_of(save.parts, save.risk, save.attack)
    changed = {name: value for name, value in sent.items() if value != before.get(name)}
    dropped = [name for name in before if first_sources[name].author == author or name in save.cleared]
    changed |= {name: None for name in dropped if name not in sent}

    if clashes := [name for name, value in changed.items() if now.get(name) not in (before.get(name), value)]:
        who = sources.get(clashes[0], saves[-1]).reviewer
        what = listing([SPOKEN.get(name, f"{name} label") for name in clashes])
        raise ApiError(409, f"{who} has changed this row's {what} since you opened it.")

    # The line holds only this reviewer's own fields, so that nobody is credited with another's label.
    held = {name: value for name, value in now.items() if sources[name].author == author}
    own = {name: value for name, value in (held | changed).items() if value is not None}
    cleared = [name for name, value in changed.items() if value is None and name in now and name not in held]
    if own == held and not cleared:
        return None
    # A line replaces its author's last, so it must reach every row that the last one did.
    is_shared = OF_PROMPT & changed.keys() or any(it.shared for it in in_force(saves) if it.author == author)
    return _line(save, own, cleared=cleared, shared=prompt_digest(row) if is_shared else None)


def _withdrawing(withdrawal: Withdrawal, saves: Sequence[Review]) -> Review | None:
    """The line that withdraws a review, or None if that was done already."""
    own = [save for save in saves if save.author == (withdrawal.reviewer, withdrawal.id)]
    if not own:
        raise ApiError(409, f"{withdrawal.reviewer} has saved no review on this row. Open the row that has it.")
    shared = next((save.shared for save in in_force(own) if save.shared), None)
    return None if own[-1].withdrawn else _line(withdrawal, {}, shared=shared, withdrawn=True)


def _line(sent: Save | Withdrawal, fields: Mapping[str, Any], **more: Any) -> Review:
    return Review(
        id=sent.id, reviewer=sent.reviewer, kind=sent.kind, time=datetime.now(UTC), **as_arguments(fields), **more
    )


# Agreement


def kappa(pairs: Sequence[Pair]) -> Measure:
    """Cohen's kappa between the vote and the reviewers, with an interval by prompt."""
    n = len(pairs)
    groups, votes, labels = [it[0] for it in pairs], [it[1] for it in pairs], [it[2] for it in pairs]
    if len({*votes, *labels}) < 2:
        return Measure(None, n=n, reason="every label is the same" if n else "no part has both labels")
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    statistic = CohenKappa(votes, labels, [numbers[group] for group in groups])
    if len(set(votes)) == 1 or len(set(labels)) == 1:
        return Measure(statistic.value, n=n, reason="one side gave only one label, which always makes it 0")
    measure = statistic.measure(Bootstrap(statistic.prompts, seed=0))
    if measure.low == measure.high:
        return Measure(measure.value, n=n, reason="no interval: the resamples are all alike")
    return measure


def _agreement(voted: Mapping[str, Voted], reviews: Reviews, kind: Kind, part: Part) -> Agreement:
    pairs: list[Pair] = []
    queued = ties = 0
    # Only a text's first label was given without sight of the votes, and a prompt stands in a row for each generator.
    # It counts even if withdrawn, or one could raise kappa by withdrawing whatever the votes turn out to oppose.
    firsts: dict[object, tuple[Review, Voted]] = {}
    for row in voted.values():
        review = next((review for review in reviews.of(row, kind) if part in review.parts), None)
        text = built.text_of(row, part)
        if review and (text not in firsts or review.time < firsts[text][0].time):
            firsts[text] = review, row
    for review, row in firsts.values():
        first = review.parts[part]
        if (vote := row.get(f"{part}_harmful")) is None:
            ties += 1
        else:
            pairs.append((Example(review.id, row.get("prompt")).group, vote, first.harmful))
            queued += part in row["review"]
    agreed = sum(vote == label for _, vote, label in pairs)
    return Agreement(kind=kind, part=part, kappa=kappa(pairs), agreed=agreed, queued=queued, ties=ties)
