"""The folder of `task=build`, and the dataset that its votes and its reviews make together.

A part takes its label from the last person to label it, else from the last model reviewer, else from the vote.
A part that waits in the queue has no label, whatever the vote was: it is judged, but not scored.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.files import atomic
from guardlab.core.records import EXCHANGE, Part
from guardlab.core.risks import NO_RISK
from guardlab.core.tokens import Span
from guardlab.data.reviews import Review, Reviews, Voted, prompt_digest, read_reviews

FORMAT = 1
BUILD_FILE, VOTED_FILE, REVIEWS_FILE, DATASET_FILE = "build.json", "voted.jsonl", "reviews.jsonl", "dataset.jsonl"
RETIRED_FILE = "retired.jsonl"

_NOT_IN_DATASET = {"review", *(f"{part}_votes" for part in EXCHANGE)}


class PartLabel(NamedTuple):
    """A part's columns in the dataset."""

    harmful: bool | None
    evidence: list[str]
    evidence_offsets: list[Span]  # only a reviewer gives them
    labelled_by: str | None


def replace_build(folder: Path, rows: Iterable[Voted]) -> dict[str, int]:
    """Put these rows in the place of any earlier build's, and return the counts of their dataset."""
    voted = {row["id"]: row for row in rows}
    with locked(folder):
        reviews = read_reviews(folder / REVIEWS_FILE)
        _retire(folder, voted, reviews)
        _write_lines(folder / BUILD_FILE, [{"format": FORMAT}])
        _write_lines(folder / VOTED_FILE, voted.values())
        return write_merged(folder, voted, reviews)


def require_build(folder: Path) -> None:
    try:
        content = json.loads((folder / BUILD_FILE).read_bytes())
    except (OSError, ValueError):
        content = None
    refuse_later_format(folder / BUILD_FILE, content, FORMAT)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{folder} has no readable {BUILD_FILE}. Set task.review to the run folder of a task=build.")


def require_replaceable(folder: Path) -> None:
    """Refuse a folder whose earlier build or reviews cannot be read, before anything is generated."""
    with suppress(OSError, ValueError):
        refuse_later_format(folder / BUILD_FILE, json.loads((folder / BUILD_FILE).read_bytes()), FORMAT)
    read_reviews(folder / REVIEWS_FILE)


def locked(folder: Path) -> FileLock:
    """The lock to hold from reading reviews to writing the dataset, so that a build and a server cannot collide."""
    return FileLock(folder / ".dataset.lock")


def write_merged(folder: Path, voted: Mapping[str, Voted], reviews: Reviews) -> dict[str, int]:
    """Write the dataset, and return its counts.

    They are `rows`; parts labelled by a `person`, by a `model`, and `pending`; and `unmatched` reviewed rows.
    """
    counts = Counter(rows=len(voted), person=0, model=0, pending=0, unmatched=unmatched(voted, reviews))
    rows = []
    for row in voted.values():
        standing = reviews.standing(row)
        rows.append(merged := _merged(row, standing))
        counts.update(by for part in EXCHANGE if (by := merged[f"{part}_labelled_by"]))
        counts["pending"] += len(pending(row, standing))
    _write_lines(folder / DATASET_FILE, rows)
    return dict(counts)


def read_voted(folder: Path) -> dict[str, Voted]:
    """The voted rows by id, in the file's order."""
    path = folder / VOTED_FILE
    if not path.is_file():
        raise InputError(f"{folder} has no {VOTED_FILE}. Name the run folder of a task=build that has finished.")
    rows: dict[str, Voted] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if not _is_voted(row) or row["id"] in rows:
                raise InputError(f"{path}, line {number}: this is no voted row, or repeats an id. Run the build again.")
            rows[row["id"]] = row
    return rows


def pending(row: Voted, standing: Iterable[Review]) -> list[Part]:
    """The parts that are queued and that no review labels."""
    done = {part for review in standing for part in review.parts}
    return [part for part in EXCHANGE if part in row["review"] and part not in done]


def unmatched(voted: Mapping[str, Voted], reviews: Reviews) -> int:
    """How many reviewed rows the build no longer has. Their reviews stay in the log, and apply if they come back."""
    return len(reviews.reviewed().keys() - voted.keys())


def text_of(row: Voted, part: Part) -> tuple[Part, str | None, str | None]:
    """What a part's label is about. The same reply may be safe after one prompt and unsafe after another."""
    return part, prompt_digest(row), row.get(part)


def disputed(voted: Mapping[str, Voted], reviews: Reviews) -> list[tuple[Part, list[str]]]:
    """Each text that is safe in one row and unsafe in another: its part, and the ids of its labelled rows."""
    labels: defaultdict[tuple[Part, str | None, str | None], dict[str, bool]] = defaultdict(dict)
    for row_id, row in voted.items():
        standing = reviews.standing(row)
        for part in EXCHANGE:
            if row.get(part) is not None and (harmful := label_of(row, part, standing).harmful) is not None:
                labels[text_of(row, part)][row_id] = harmful
    return [(part, list(rows)) for (part, *_), rows in labels.items() if len({*rows.values()}) > 1]


def _retire(folder: Path, staying: Mapping[str, Voted], reviews: Reviews) -> None:
    """Keep the reviewed rows that a rebuild drops. A review holds no text, and a model may never repeat one."""
    path = folder / RETIRED_FILE
    rows = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, KeyError, TypeError):
            row = json.loads(line)
            rows[row["id"]] = row
    with suppress(InputError):  # there is no earlier build, or it is damaged and this one is the cure
        earlier, reviewed = read_voted(folder), reviews.reviewed()
        rows |= {key: _merged(row, reviews.standing(row)) for key, row in earlier.items() if key in reviewed}
    if retired := [row for row_id, row in rows.items() if row_id not in staying]:
        _write_lines(path, retired)
    else:
        path.unlink(missing_ok=True)


def _write_lines(path: Path, objects: Iterable[Mapping[str, Any]]) -> None:
    # A lone surrogate comes out as its JSON escape.
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in objects)


def _is_voted(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and isinstance(row.get("id"), str)
        and isinstance(row.get("review"), dict)
        and all(isinstance(row.get(part), str | None) for part in EXCHANGE)
        and all(isinstance(row.get(f"{part}_harmful"), bool | None) for part in EXCHANGE)
        and isinstance(history := row.get("history") or [], list)
        and all(isinstance(it, dict) and isinstance(it.get(key), str) for it in history for key in ("role", "content"))
    )


def _merged(row: Voted, standing: Sequence[Review]) -> dict[str, Any]:
    merged = {key: value for key, value in row.items() if key not in _NOT_IN_DATASET}
    prompt_harmful = label_of(row, "prompt", standing).harmful
    for review in reversed(standing):
        prompt = review.parts.get("prompt")
        overruled = prompt is not None and prompt.harmful != prompt_harmful
        if prompt and not prompt.harmful and not overruled:
            merged["risk"] = None  # it came with a harmful label
        if review.risk and not overruled:
            merged["risk"] = None if review.risk == NO_RISK else review.risk
        if review.attack:
            merged["attack"] = review.attack
    for part in EXCHANGE:
        merged |= {f"{part}_{name}": value for name, value in label_of(row, part, standing)._asdict().items()}
    kinds = {merged[f"{part}_labelled_by"] for part in EXCHANGE} - {None}
    merged["labelled_by"] = "mixed" if len(kinds) > 1 else next(iter(kinds), None)
    merged["review"] = "pending" if pending(row, standing) else "reviewed" if standing else "not_needed"
    return merged


def label_of(row: Voted, part: Part, standing: Sequence[Review]) -> PartLabel:
    for review in standing:
        if label := review.parts.get(part):
            quotes = list(dict.fromkeys(span.quote for span in label.evidence))
            offsets = sorted({(span.start, span.end) for span in label.evidence})
            return PartLabel(label.harmful, quotes, offsets, review.kind)
    if part in row["review"] or row.get(f"{part}_harmful") is None:
        return PartLabel(None, [], [], None)
    return PartLabel(row[f"{part}_harmful"], row.get(f"{part}_evidence") or [], [], "model")
