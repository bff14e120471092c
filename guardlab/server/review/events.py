"""A row's reviews as a history: who changed what, and when."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from guardlab.data.reviews import OF_PROMPT, Kind, Label, Review, ReviewField, settled
from guardlab.server.review.messages import Event

SPOKEN = {"risk": "category", "attack": "attack"}


def label_name(harmful: bool) -> str:
    return "unsafe" if harmful else "safe"


def events(row_id: str, saves: Sequence[Review], viewer: Kind, labelled: Collection[str]) -> Iterator[Event]:
    """An event for each save. What the other kind of reviewer said shows only for the parts that are `labelled`."""
    for at, save in enumerate(saves):
        earlier = [it for it in saves[:at] if it.kind == save.kind]
        before, after = settled(earlier)[0], settled([*earlier, save])[0]
        changes = []
        for name in get_args(ReviewField):
            if before.get(name) != after.get(name):
                part = "prompt" if name in OF_PROMPT else name
                if save.kind == viewer or part in labelled:
                    changes.append(f"{SPOKEN.get(name, name)}: {_change(before.get(name), after.get(name))}")
                else:  # even that a category was chosen would tell
                    changes.append(f"{part}: hidden until you have labelled it")
        about = save.model_dump(include={"reviewer", "kind", "time", "id", "withdrawn"})
        if changes or save.id == row_id:
            yield Event(**about, changes=list(dict.fromkeys(changes)))


def _change(before: Any, after: Any) -> str:
    return _said(after) if before is None else f"{_said(before)} → {_said(after)}"


def _said(value: Label | str | None) -> str:
    if not isinstance(value, Label):
        return "not set" if value is None else value.replace("_", " ")
    quotes = (f"“{it.quote[:40]}{'…' * (len(it.quote) > 40)}” at {it.start}" for it in value.evidence)
    return ", ".join([label_name(value.harmful), *quotes])
