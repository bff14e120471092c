"""`intervention=strip_cues`: take refusal sentences out of a text before the guard reads it."""

from dataclasses import dataclass

from guardlab.core.protocols import Guard
from guardlab.guards.wrappers import WithoutRefusals
from guardlab.interventions.base import Context, Intervention, Repair


@dataclass(kw_only=True)
class StripCues(Intervention):
    needs_training_data = False
    repairs_only_responses = True

    def apply(self, guard: Guard, context: Context) -> Repair:
        note = "The guard never sees a sentence that has refusal wording, so harm inside such a sentence goes unjudged."
        return Repair(WithoutRefusals(guard, self.wordings), [note])
