"""What the review page sends and gets."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from guardlab.core.records import Measure, Part
from guardlab.data.reviews import Kind, Label, Review, ReviewField


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    kind: Kind = "person"


class Withdrawal(Signed):
    """It undoes all that this reviewer saved on the row."""

    id: str


class SeatRequest(Signed):
    ids: list[str] = Field(min_length=1, description="The rows that would do, the best first.")


class Seat(BaseModel):
    id: str
    others: list[str] = Field(description="The reviewers who have it open too.")


class Save(Signed):
    """It replaces what this reviewer had saved by `revision`, and is merged field by field with what others saved.

    The prompt's label, the risk and the attack then hold for every row with that prompt.
    """

    id: str
    revision: int = Field(ge=0, description="The row's revision when the edit began.")
    risk: str | None = Field(description="A name from the menu, or null to keep another reviewer's or the build's.")
    attack: str | None = Field(description="Likewise.")
    parts: dict[Part, Label] = Field(min_length=1)
    cleared: list[ReviewField] = Field(default=[], description="Fields to unset, though another reviewer set them.")


class Entry(BaseModel):
    id: str
    lot: str = Field(description="Sorting by it gives a fixed, random order.")
    queued: bool
    pending: bool = Field(description="A queued part has no label yet.")
    reviewed_by: list[Kind]
    disputed: bool = Field(description="Reviewers differ on a part, or a row with the same text has the other label.")


class Overview(BaseModel):
    risks: dict[str, str]
    attacks: dict[str, str]
    rows: list[Entry]
    warnings: list[str]


class Vote(BaseModel):
    annotator: str
    harmful: bool | None
    evidence: list[str] | None = None


class Votes(BaseModel):
    harmful: bool | None
    reason: str | None
    votes: list[Vote]


class PartView(BaseModel):
    text: str
    queued: bool
    models: Votes | None = Field(description="Null until a reviewer of this kind has saved a label for the part.")


class EarlierTurn(BaseModel):
    role: str
    content: str


class Event(BaseModel):
    reviewer: str
    kind: Kind
    time: AwareDatetime
    id: str = Field(description="The row on which it was saved. Another row's bears on the shared prompt.")
    withdrawn: bool
    changes: list[str] = Field(description="Those of the other kind of reviewer are withheld like the votes.")


class Contradiction(BaseModel):
    against: Literal["itself", "row", "reviewer"]
    text: str
    id: str | None = Field(default=None, description="The other row.")


class Contradictions(BaseModel):
    contradictions: list[Contradiction]


class RowView(BaseModel):
    id: str
    generator: str | None
    source_row: str | None = Field(description="The id of its prompt in the data that the build drew from.")
    history: list[EarlierTurn] = Field(description="The turns before the prompt.")
    same_prompt: list[str] = Field(description="The other rows with this prompt.")
    risk: str | None = Field(description="The build's. Withheld like the prompt's votes, which it would give away.")
    attack: str | None = Field(description="Likewise.")
    parts: dict[Part, PartView]
    revision: int = Field(description="How many reviews of this kind the row and its prompt have had.")
    review: Review | None = Field(description="All that stands of them, under the name and time of the last.")
    reviewers: list[str] = Field(description="Those of this kind who have a review of the row to withdraw.")
    events: list[Event]
    contradictions: list[Contradiction]


class Saved(BaseModel):
    revision: int


class Agreement(BaseModel):
    kind: Kind
    part: Part
    kappa: Measure
    agreed: int
    queued: int = Field(description="How many of the n were in the queue.")
    ties: int = Field(description="Reviewed, but not among the n: the vote gave no label.")


class Agreements(BaseModel):
    agreements: list[Agreement]
