"""A save, merged field by field with what was saved since its edit began."""

from collections.abc import Sequence
from datetime import UTC, datetime

from guardlab.data.reviews import Review, as_arguments, fields_of, settled
from guardlab.report.figures import listing
from guardlab.server.messages import Refusal
from guardlab.server.review.messages import Save

_SPOKEN = {"risk": "category", "attack": "attack"}


def merge_save(save: Save, saves: Sequence[Review]) -> Review | None:
    """The line to add to the log, or None if the save adds nothing, as when it comes again after a lost answer."""
    if save.revision > len(saves):
        raise Refusal(409, f"This row has no revision {save.revision}: its log was changed. Reload the row.")
    (before, first_authors), (now, authors) = settled(saves[: save.revision]), settled(saves)
    sent = fields_of(save.parts, save.risk, save.attack)
    changed = {name: value for name, value in sent.items() if value != before.get(name)}
    dropped = [name for name in before if first_authors[name] == save.reviewer or name in save.cleared]
    changed |= {name: None for name in dropped if name not in sent}

    if clashes := [name for name, value in changed.items() if now.get(name) not in (before.get(name), value)]:
        who = authors.get(clashes[0], saves[-1].reviewer)
        what = listing([_SPOKEN.get(name, f"{name} label") for name in clashes])
        raise Refusal(409, f"{who} has changed this row's {what} since you opened it.")

    # The line holds only this reviewer's own fields, so that nobody is credited with another's label.
    held = {name: value for name, value in now.items() if authors[name] == save.reviewer}
    own = {name: value for name, value in (held | changed).items() if value is not None}
    cleared = [name for name, value in changed.items() if value is None and name in now and name not in held]
    if own == held and not cleared:
        return None
    about = {"id": save.id, "reviewer": save.reviewer, "kind": save.kind, "time": datetime.now(UTC)}
    return Review.model_validate({**about, **as_arguments(own), "cleared": cleared})
