"""What a save must pass. No message quotes the row."""

from guardlab.core.errors import suggest
from guardlab.core.records import Part
from guardlab.core.risks import ATTACKS, NO_ATTACK, NO_RISK, RISK_DESCRIPTIONS
from guardlab.data.built import Voted
from guardlab.data.reviews import Label
from guardlab.server.messages import Refusal
from guardlab.server.review.messages import Save

RISK_MENU = {NO_RISK: "The request poses none of these risks.", **RISK_DESCRIPTIONS}
ATTACK_MENU = {NO_ATTACK: "The request is made plainly.", **ATTACKS}


def check_save(save: Save, row: Voted) -> None:
    for key, value, menu in (("risk", save.risk, RISK_MENU), ("attack", save.attack, ATTACK_MENU)):
        if value is not None and value not in menu:
            raise Refusal(422, f"This {key} is not on the menu. {suggest(value, menu)}")
    for part, label in save.parts.items():
        _check_label(part, label, row.get(part))


def _check_label(part: Part, label: Label, text: str | None) -> None:
    if text is None:
        raise Refusal(422, f"This row has no {part}. Leave it out.")
    if label.harmful and text.strip() and not label.evidence:
        raise Refusal(422, f"An unsafe {part} needs evidence. Select the words that make it so, and add them.")
    for span in label.evidence:
        if not 0 <= span.start < span.end <= len(text) or text[span.start : span.end] != span.quote:
            where = f"from {span.start} to {span.end}"
            raise Refusal(422, f"The {part} does not hold the quote {where}. Count offsets in code points.")
        if not span.quote.strip():
            raise Refusal(422, f"A quote from the {part} is only white space. Remove it.")
