"""A gate's policy. Whatever is not understood is refused: a rule that is silently skipped would pass a bad guard."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from guardlab.config.overrides import IN_MEMORY
from guardlab.core.errors import InputError, suggest
from guardlab.core.serialization import load_yaml, to_jsonable
from guardlab.metrics.keys import meaning_of
from guardlab.runs.gate_result import Rule, Waiver

SHIPPED = Path(__file__).with_name("policies")
EXAMPLE = "example"
EVERY_VALUE = "*"

Words = Annotated[str, StringConstraints(min_length=1)]
Margin = Annotated[float, Field(ge=0)]


def _with_known_keys(given: Any, keys: Collection[str]) -> Any:
    if not isinstance(given, dict) or not given:
        raise ValueError(f"It should be a mapping with some of: {', '.join(keys)}.")
    for key in given:
        if key not in keys:
            raise ValueError(f"{key!r} is not a key. {suggest(key, keys)}")
    return given


def _with_a_reason(waiver: Waiver) -> Waiver:
    if waiver.reason.casefold() in ("null", "~"):  # the policy's YAML is read as text
        raise ValueError("The reason is null. Say why the check may fail.")
    return waiver


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        return _with_known_keys(given, cls.model_fields)


class _Limits(_Strict):
    min: float | None = None
    max: float | None = None
    max_drop: Margin | None = None
    max_rise: Margin | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing can pass. Swap them.")
        return self


_Thresholds = Annotated[dict[Words, _Limits], Field(min_length=1)]
_Waiver = Annotated[
    Waiver,
    BeforeValidator(lambda given: _with_known_keys(given, [it.name for it in fields(Waiver)])),
    AfterValidator(_with_a_reason),
]


class Policy(_Strict):
    """A policy file. `thresholds` go by metric, and `slices` by tag, then value, then metric."""

    thresholds: dict[Words, _Limits] = {}
    slices: dict[Words, Annotated[dict[Words, _Thresholds], Field(min_length=1)]] = {}
    must_catch: list[Words] = []
    waivers: list[_Waiver] = []
    decide_on: Literal["interval", "value"] = "interval"
    data: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")] | None = None
    on_no_verdict: Literal["wrong", "block", "allow"] = "wrong"
    max_no_verdict: Annotated[float, Field(ge=0, lt=1)] = 0.02

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.thresholds or self.slices or self.must_catch):
            raise ValueError("It checks nothing. Add a line such as `thresholds: {response/recall: {min: 0.9}}`.")
        return self

    @model_validator(mode="after")
    def _limits_a_change_for_the_worse(self) -> Self:
        """Refuse a limit such as `fpr: {max_drop: 0.02}`, which reads like "no worse" and would allow any rise."""
        rules = list(self.rules())
        for rule in (rule for rule in rules if rule.against_baseline):
            wrong_way = meaning_of(rule.metric).better == ("lower" if rule.is_floor else "higher")
            wanted, change = ("max_rise", "rise") if rule.is_floor else ("max_drop", "drop")
            if wrong_way and not any(it.metric == rule.metric and it.kind == wanted for it in rules):
                raise ValueError(f"{rule.name} allows any {change}, and a {change} is what is worse. Write {wanted}.")
        return self

    def rules(self) -> Iterator[Rule]:
        sliced = ((tag, value, it) for tag, values in self.slices.items() for value, it in values.items())
        for tag, value, thresholds in ((None, None, self.thresholds), *sliced):
            for metric, limits in thresholds.items():
                yield from (Rule(metric, kind, limit, tag, value) for kind, limit in limits if limit is not None)


def read_policy(name: str | Mapping[str, Any]) -> tuple[Policy, str]:
    """A policy from a mapping, a file, or else by the name of a shipped one, with the sha256 of its text."""
    if not isinstance(name, str):
        return parse_policy(yaml.safe_dump(to_jsonable(name), sort_keys=False).encode(), IN_MEMORY)
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = Path(name).expanduser()
    if name in shipped and not path.is_file():
        path = shipped[name]
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the policy {name}: {error.strerror}. "
            f"Give task.policy a YAML file, or a shipped policy's name: {', '.join(shipped)}."
        ) from error
    return parse_policy(text, name)


def parse_policy(text: bytes, name: str) -> tuple[Policy, str]:
    try:
        return Policy.model_validate(load_yaml(text)), hashlib.sha256(text).hexdigest()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = ' Write "*" in quotes.' if _points_at_star(error.context_mark) else ""
        cause = " ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"The policy {name} is not valid YAML{line}: {cause}.{cure}") from error
    except yaml.YAMLError as error:
        raise InputError(f"The policy {name} is not YAML text. Save it as UTF-8.") from error
    except ValidationError as error:
        faults = [_fault(detail) for detail in error.errors()]
        raise InputError("\n  - ".join([f"The policy {name} cannot be used:", *faults])) from error


def _points_at_star(mark: Any) -> bool:
    """Whether a YAML error starts at a bare *, which YAML takes for an alias."""
    return mark is not None and mark.buffer.startswith(EVERY_VALUE, mark.pointer)


def _fault(detail: Any) -> str:
    """One of pydantic's errors, as a sentence that says where it is."""
    where = " > ".join(map(str, detail["loc"]))
    said = str(detail["ctx"]["error"] if detail["type"] == "value_error" else detail["msg"]).rstrip(".") + "."
    if detail["type"] == "float_parsing":
        said = f"{detail['input']!r} is not a number. Rates are fractions: write 0.9 for 90%."
    elif detail["type"] == "string_pattern_mismatch":
        said = "It should be the 64 characters of a data digest. Gate without it, and copy the one that is printed."
    elif where == "on_no_verdict":
        said += " A gate never drops a missing verdict."
    return f"{where}: {said}" if where else said
