"""What the review page sends and gets."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from guardlab.core.records import Measure, Part
from guardlab.data.reviews import Kind, Label, Review, ReviewField


class Save(BaseModel):
    """It replaces what this reviewer had saved by `revision`, and is merged field by field with what others saved."""

    model_config = ConfigDict(extra="forbid", strict=True)

    id: str
    revision: int = Field(ge=0, description="The row's revision when the edit began.")
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    kind: Kind = "person"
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


class RowView(BaseModel):
    id: str
    risk: str | None = Field(description="The build's. Withheld like the prompt's votes, which it would give away.")
    attack: str | None = Field(description="Likewise.")
    parts: dict[Part, PartView]
    revision: int = Field(description="How many reviews of this kind the row has had.")
    review: Review | None = Field(description="All that stands of them, under the name and time of the last.")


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
