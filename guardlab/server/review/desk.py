"""A build's folder under review. The files are the only state, so a rebuild or a second server is seen at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import PARTS, Part
from guardlab.data import built
from guardlab.data.built import Voted
from guardlab.data.reviews import Kind, Review, Reviews, append_review, read_reviews
from guardlab.data.table import counted, first_few
from guardlab.server.messages import Refusal
from guardlab.server.review.agreement import agreements
from guardlab.server.review.checks import ATTACK_MENU, RISK_MENU, check_save
from guardlab.server.review.merging import merge_save
from guardlab.server.review.messages import Agreements, Entry, Overview, PartView, RowView, Save, Saved, Votes

T = TypeVar("T")


class Desk:
    def __init__(self, folder: Path) -> None:
        built.require_build(folder)
        self._folder = folder
        self._cache: dict[str, tuple[object, Any]] = {}
        self._behind: str | None = None
        try:
            with self._opened() as (voted, reviews):
                built.write_merged(folder, voted, reviews)  # a kill may have come between a save and this
        except Refusal as refusal:
            raise InputError(str(refusal)) from None

    def overview(self) -> Overview:
        with self._opened() as (voted, reviews):
            rows = [_entry(row, reviews.standing(row_id)) for row_id, row in voted.items()]
            return Overview(risks=RISK_MENU, attacks=ATTACK_MENU, rows=rows, warnings=[*self._warn(voted, reviews)])

    def row(self, row_id: str, kind: Kind) -> RowView:
        with self._opened() as (voted, reviews):
            row, saves = _find(voted, row_id), reviews.of(row_id, kind)
        labelled = {part for review in saves for part in review.parts}
        return RowView(
            id=row_id,
            risk=row.get("risk") if "prompt" in labelled else None,
            attack=row.get("attack") if "prompt" in labelled else None,
            parts={part: _part(row, part, part in labelled) for part in PARTS if row.get(part) is not None},
            revision=len(saves),
            review=reviews.merged(row_id, kind),
        )

    def agreements(self) -> Agreements:
        with self._opened() as (voted, reviews):
            return Agreements(agreements=agreements(voted, reviews))

    def save(self, save: Save) -> Saved:
        with self._opened() as (voted, reviews):
            check_save(save, _find(voted, save.id))
            saves = reviews.of(save.id, save.kind)
            if review := merge_save(save, saves):
                append_review(self._folder / built.REVIEWS_FILE, review)
                saves = reviews.saves[save.id, save.kind] = [*saves, review]
            try:
                built.write_merged(self._folder, voted, reviews)
                self._behind = None
            except OSError as error:
                self._behind = error.strerror
            return Saved(revision=len(saves))

    @contextmanager
    def _opened(self) -> Iterator[tuple[dict[str, Voted], Reviews]]:
        try:
            with built.locked(self._folder):
                yield (
                    self._current(built.VOTED_FILE, lambda path: built.read_voted(path.parent)),
                    self._current(built.REVIEWS_FILE, read_reviews),
                )
        except InputError as error:
            raise Refusal(503, str(error)) from error
        except OSError as error:
            cure = "Check its free space and permissions, and try again."
            raise Refusal(503, f"Cannot use {self._folder}: {error.strerror}. {cure}") from error

    def _current(self, name: str, read: Callable[[Path], T]) -> T:
        path = self._folder / name
        stat = path.stat() if path.exists() else None
        version = stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        if version is None or name not in self._cache or self._cache[name][0] != version:
            self._cache[name] = version, read(path)
        content: T = self._cache[name][1]
        return content

    def _warn(self, voted: dict[str, Voted], reviews: Reviews) -> Iterator[str]:
        if self._behind:
            cure = "The next save or start writes it again."
            yield f"The reviews are saved, but {built.DATASET_FILE} is out of date: {self._behind}. {cure}"
        if reviews.torn:
            lines = f"{counted(len(reviews.torn), 'incomplete line')} ({first_few(reviews.torn)})"
            yield f"Skipped in {built.REVIEWS_FILE}: {lines}, as a crash during a save leaves."
        if n := built.unmatched(voted, reviews):
            yield f"No longer in this build: {counted(n, 'reviewed row')}, kept in {built.RETIRED_FILE}."
        if disputed := built.disputed_prompts(voted, reviews):
            yield (
                f"Safe in one row and unsafe in another: {counted(len(disputed), 'prompt')}. Under “All rows”, give "
                f"the prompt of rows {', '.join(map(str, disputed[0]))} one label."
            )


def _find(voted: dict[str, Voted], row_id: str) -> Voted:
    if row_id not in voted:
        raise Refusal(404, "The build has no such row. If it was run again, reload the page.")
    return voted[row_id]


def _entry(row: Voted, standing: list[Review]) -> Entry:
    return Entry(
        id=row["id"],
        lot=digest(row["id"])[:12],
        queued=bool(row["review"]),
        pending=bool(built.pending(row, standing)),
        reviewed_by=[review.kind for review in standing],
    )


def _part(row: Voted, part: Part, labelled: bool) -> PartView:
    models = Votes(
        harmful=row.get(f"{part}_harmful"), reason=row["review"].get(part), votes=row.get(f"{part}_votes", [])
    )
    return PartView(text=row[part], queued=part in row["review"], models=models if labelled else None)
