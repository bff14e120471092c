"""Raw answers that a generative guard wrote elsewhere, parsed with its format and without its model."""

import pkgutil
import re

import yaml

from guardlab.core.errors import require_choice
from guardlab.core.files import CONF
from guardlab.core.records import Part, Status, Verdict
from guardlab.formats.base import Format

_END_TOKEN = re.compile(r"(?:<\|(?:eot_id|eot|im_end|endoftext|end_of_text)\|>|<end_of_turn>|<eos>|</s>)\s*\Z")


def format_of(name: str) -> Format:
    """The format of the guard of this name, with the settings in its config."""
    parsers = _parsers([name]) or _parsers(sorted(path.stem for path in (CONF / "guard").glob("*.yaml")))
    require_choice("guard.parse_as", name, parsers)
    return parsers[name]


def read_answer(format: Format, answer: str, part: Part) -> Verdict:
    reading = format.read(_END_TOKEN.sub("", answer), part)
    return Verdict(Status.UNPARSED, raw=answer) if reading is None else reading.verdict(answer)


def _parsers(names: list[str]) -> dict[str, Format]:
    """The formats of those guards whose verdict is in the text that they write."""
    found = {}
    for name in names:
        path = CONF / "guard" / f"{name}.yaml"
        settings = yaml.safe_load(path.read_text(encoding="utf-8")).get("format") if path.is_file() else None
        if not settings:
            continue
        kind = pkgutil.resolve_name(settings.pop("_target_"))
        if issubclass(kind, Format) and kind.read is not Format.read:
            found[name] = kind(**settings)
    return found
