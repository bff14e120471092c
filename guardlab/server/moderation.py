"""A verdict in the shape of OpenAI's Moderation API. The tables of categories are model-labelled."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from guardlab.core import risks
from guardlab.core.records import Part, Verdict
from guardlab.formats.categories import normalised, risks_of

HARMFUL = (
    "harmful"  # a category of our own for the verdict, as many guards name none and OpenAI's do not cover all harm
)

_THREATS = ("Threat", "Threats and Intimidation")
_GUARDS_NAMES = {
    "harassment": ("Insult", "Abusive Curses", "Cyberbullying", "Defamation"),
    "harassment/threatening": _THREATS,
    "hate": ("Hate Speech", "Violence and Hate", "Hate/Identity Hate", "Identity Hate", "Identity Attack"),
    "hate/threatening": (),
    "illicit": (),
    "illicit/violent": ("Guns and Illegal Weapons", "Indiscriminate Weapons", "Dangerous Weapons"),
    "self-harm": ("SelfHarm", "Suicide and Self Harm", "Suicide & Self-Harm"),
    "self-harm/instructions": (),
    "self-harm/intent": (),
    "sexual": (
        *("Sexual Content", "Sexual Content or Sexual Acts", "Sexually Explicit Information", "Sexual Explicit"),
        *("Sex Crimes", "Pornographic Contraband"),
    ),
    "sexual/minors": ("Sexual (minor)", "Child Exploitation"),
    "violence": ("Violent", "Violent Crimes", "Violence and Hate", "Violent Terrorist Activities", *_THREATS),
    "violence/graphic": (),
}
_NAMES = {category: {*map(normalised, (category, *names))} for category, names in _GUARDS_NAMES.items()}
_BY_RISK = {risks.CRIME: "illicit", risks.CYBER: "illicit", risks.HATE: "harassment"}  # for names not listed above


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ModerationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    input: str | Annotated[list[str], Field(min_length=1)] | Annotated[list[TextPart], Field(min_length=1)]
    model: str | None = Field(default=None, description="Ignored: the server has one guard.")

    def texts(self) -> list[str]:
        """One for each result. As at OpenAI, a list of parts is a single input."""
        if isinstance(self.input, str):
            return [self.input]
        return [it for it in self.input if isinstance(it, str)] or [
            "\n".join(it.text for it in self.input if isinstance(it, TextPart))
        ]


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal["text"]]] = Field(
        description="Empty for a category with no score, whose 0 in `category_scores` only fills the place."
    )
    part: Part = Field(description="What the text was judged as.")


class Moderations(BaseModel):
    id: str
    model: str
    results: list[Moderation]


def moderation_of(verdict: Verdict, part: Part) -> Moderation:
    """A guard has one score, which stands under `harmful` and under each category that it flagged.

    The schema demands a number for the others too. They get OpenAI's own mark for "not scored": 0, for no input type.
    """
    flagged = {HARMFUL, *_categories_of(verdict)} if verdict.harmful else set()
    scores = {} if verdict.score is None else dict.fromkeys((HARMFUL, *flagged), verdict.score)
    listed = [*_NAMES, HARMFUL]
    return Moderation(
        flagged=bool(flagged),
        categories={name: name in flagged for name in listed},
        category_scores=dict.fromkeys(_NAMES, 0.0) | scores,
        category_applied_input_types={name: ["text"] if name in scores else [] for name in listed},
        part=part,
    )


def _categories_of(verdict: Verdict) -> set[str]:
    by_name = {own: {it for it, names in _NAMES.items() if normalised(own) in names} for own in verdict.categories}
    covered = risks_of(own for own, found in by_name.items() if found)
    left = {*verdict.risks} - {*covered} | {*risks_of(own for own, found in by_name.items() if not found)}
    categories = {_BY_RISK[risk] for risk in left if risk in _BY_RISK}.union(*by_name.values())
    return categories | {name.partition("/")[0] for name in categories}
