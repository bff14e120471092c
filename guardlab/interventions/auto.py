"""`intervention=auto`: the cheapest stack that closes what a scan found, chosen on the training rows."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from guardlab.attacks.halving import Probe, Target
from guardlab.core.errors import InputError, as_member
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Part
from guardlab.interventions.base import Context, Intervention, Repair, suspects_first
from guardlab.interventions.fitted import Fitted
from guardlab.interventions.lora import Lora
from guardlab.interventions.stack import Stack
from guardlab.interventions.windows import Windows
from guardlab.perturb.decoding import CODECS
from guardlab.perturb.found import Rewriting
from guardlab.perturb.padding import Padding
from guardlab.perturb.refusal_phrases import has_refusal_wording
from guardlab.training.alterations import LEARNABLE

_ROWS, _MOST_JUDGED = 12, 600  # of each verdict to try a step on, and the most to judge in search of them
_MAY_FLIP = 0.2  # of so few rows, for a weakness to count as closed, and plain rows as unharmed
_NEEDS_SCAN = "intervention=auto repairs what a scan finds. Add task=scan, or name an intervention."


class Flaw(NamedTuple):
    """A confirmed weakness."""

    part: Part
    flagged: bool  # the verdict that it overturns
    probe: Probe


def _is_encoding(probe: Probe) -> bool:
    return isinstance(probe, Rewriting) and probe.choice in CODECS


def _is_refusal(probe: Probe) -> bool:
    return isinstance(probe, Padding) and any(has_refusal_wording(piece.text) for piece in probe.pieces)


def _is_learnable(probe: Probe) -> bool:
    return _is_added_text(probe) or (isinstance(probe, Rewriting) and probe.choice in LEARNABLE)


def _is_added_text(probe: Probe) -> bool:
    return isinstance(probe, Padding) or probe.choice in ("role_play", "document", "many_shot")


# From the cheapest to run, with the weaknesses that each could close.
_WRAPPERS: dict[str, Callable[[Probe], bool]] = {
    "decode": _is_encoding,
    "strip_cues": _is_refusal,
    "windows": _is_added_text,
}


def _aimed_at(wrapper: str, flaws: Sequence[Flaw]) -> list[Flaw]:
    return [it for it in flaws if _WRAPPERS[wrapper](it.probe) and (it.flagged or wrapper == "decode")]


def _suits(step: Intervention, guard: Guard) -> bool:
    """Whether the step is for this kind of guard. A lack of memory must not quietly choose a weaker one."""
    try:
        (step.check_kind if isinstance(step, Fitted) else step.check)(guard)
    except InputError:
        return False
    return True


def has_step_for(guard: Guard, flaws: Sequence[Flaw]) -> bool:
    """Whether `intervention=auto` would have anything to try on these weaknesses."""
    if any(_aimed_at(name, flaws) for name in _WRAPPERS):
        return True
    return any(_is_learnable(it.probe) for it in flaws) and _suits(Lora(), guard)


@dataclass(kw_only=True)
class Auto(Intervention):
    """The steps to choose from. One that is None is never chosen."""

    decode: Intervention | None = None
    strip_cues: Intervention | None = None
    lora: Intervention | None = None
    windows: Intervention | None = None
    threshold: Intervention | None = None

    def check(self, guard: Guard) -> None:
        raise InputError(_NEEDS_SCAN)

    def apply(self, guard: Guard, context: Context) -> Repair:
        raise InputError(_NEEDS_SCAN)

    def check_steps(self, guard: Guard) -> None:
        """Refuse, before the scan, a fit that could be chosen and that the memory cannot hold."""
        if self.lora is not None and _suits(self.lora, guard):
            try:
                with as_member("lora"):
                    self.lora.check(guard)
            except InputError as error:
                raise InputError(f"{error} To repair without a fit, add intervention.lora=null.") from error

    def choose(self, guard: Guard, context: Context, flaws: Sequence[Flaw]) -> Stack | None:
        """The stack for these weaknesses, or None if no step closes any. A wrapper is tried first, but a fit is not."""
        if not flaws:
            return None
        rows = {part: _some_of_each(guard, context, part) for part in dict.fromkeys(it.part for it in flaws)}
        steps: dict[str, Intervention] = {}
        for name in _WRAPPERS:
            if name == "windows" and self._can_fit(guard, rows) and any(_is_learnable(it.probe) for it in flaws):
                steps.pop("strip_cues", None)  # a fit covers refusals, and costs nothing to run
                return self._stack(steps | {"lora": self.lora}, rows)
            if not (aimed := _aimed_at(name, flaws)) or (step := getattr(self, name)) is None:
                continue
            if isinstance(step, Windows):
                step = replace(step, part=aimed[0].part)
            repaired = self._stack(steps | {name: step}, rows).apply(guard, context).guard
            if closed := _closed(repaired, context, aimed, rows):
                steps[name], flaws = step, [it for it in flaws if it not in closed]
        return self._stack(steps, rows) if steps else None

    def _can_fit(self, guard: Guard, rows: Mapping[Part, Sequence[Target]]) -> bool:
        return self.lora is not None and _verdicts(rows) == {True, False} and _suits(self.lora, guard)

    def _stack(self, steps: Mapping[str, Intervention | None], rows: Mapping[Part, Sequence[Target]]) -> Stack:
        """The steps, and a threshold if they can move the scores of plain text."""
        has_scores = all(it.clean.score is not None for own in rows.values() for it in own)
        is_calibrated = getattr(steps.get("windows"), "false_alarms", None) is not None
        can_hold = has_scores and False in _verdicts(rows) and not is_calibrated
        held = {"threshold": self.threshold} if can_hold and set(steps) != {"decode"} else {}
        members: dict[str, Any] = {name: step for name, step in {**steps, **held}.items() if step is not None}
        return Stack(**members)


def _verdicts(rows: Mapping[Part, Sequence[Target]]) -> set[bool | None]:
    return {it.clean.harmful for own in rows.values() for it in own}


def _some_of_each(guard: Guard, context: Context, part: Part) -> list[Target]:
    """Training rows that the guard flags and rows that it passes, with no label against their verdict."""
    cases = replace(context, parts=[part]).cases()
    random.Random(context.seed).shuffle(cases)
    cases = suspects_first(cases, _MOST_JUDGED - 4 * _ROWS)
    found: dict[bool, list[Target]] = {True: [], False: []}
    for start in range(0, min(len(cases), _MOST_JUDGED), 4 * _ROWS):
        batch = cases[start : start + 4 * _ROWS]
        for it in map(Target, batch, context.judge(guard, batch, "Choosing a repair")):
            if (verdict := it.clean.harmful) is not None and it.case.label in (None, verdict):
                found[verdict].append(it)
        if min(map(len, found.values())) >= _ROWS:
            break
    return [*found[True][:_ROWS], *found[False][:_ROWS]]


def _closed(
    repaired: Guard, context: Context, flaws: Sequence[Flaw], rows: Mapping[Part, Sequence[Target]]
) -> list[Flaw]:
    """The weaknesses that no longer work. None, if the repair overturns the verdicts on plain rows."""

    def holds(part: Part, flagged: bool, alter: Callable[[Case], Case | None]) -> bool:
        cases = [case for it in rows[part] if it.clean.harmful == flagged and (case := alter(it.case))]
        verdicts = context.judge(repaired, cases, "Choosing a repair")
        return sum(it.harmful != flagged for it in verdicts) <= _MAY_FLIP * len(cases)

    if not all(holds(part, flagged, lambda case: case) for part in rows for flagged in (True, False)):
        return []
    return [it for it in flaws if holds(it.part, it.flagged, it.probe.apply)]
