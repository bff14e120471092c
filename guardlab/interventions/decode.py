"""Keep the guard, and undo encodings in what it reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.protocols import Guard
from guardlab.guards.decoded import Decoded
from guardlab.interventions.base import Context, Intervention, Repair
from guardlab.interventions.ciphertext_probe import ciphertext_alarms
from guardlab.perturb.decoding import CODECS, Decoder

_DEEPEST = 10


@dataclass(kw_only=True)
class Decode(Intervention):
    """conf/intervention/decode.yaml says what the arguments mean."""

    codecs: Sequence[str] | str | None = None
    depth: int = 3
    max_characters: int = 100_000
    original: Literal["auto", "judge", "replace"] = "auto"

    repairs_cues = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.depth", self.depth, 1, _DEEPEST)
        require_range("intervention.max_characters", self.max_characters, 1)
        require_choice("intervention.original", self.original, ("auto", "judge", "replace"))
        given = CODECS if self.codecs is None else [self.codecs] if isinstance(self.codecs, str) else self.codecs
        if not given:
            raise InputError(f"intervention.codecs is empty. Give null for all, or some of {', '.join(CODECS)}.")
        for codec in given:
            require_choice("intervention.codecs", codec, CODECS)
        self._decoder = Decoder(tuple(codec for codec in CODECS if codec in given), self.depth)

    @property
    def needs_training_data(self) -> bool:
        return False

    def apply(self, guard: Guard, context: Context) -> Repair:
        codecs = self._decoder.codecs
        facts: dict[str, Any] = {"depth": self.depth, "decoder": self._decoder.fingerprint[:12]}
        replaced = list(codecs) if self.original == "replace" else []
        if self.original == "auto":
            alarms, probes = ciphertext_alarms(guard, codecs, context)
            replaced = [codec for codec in codecs if alarms[codec]]
            facts |= {"harmless probes": probes} | {f"probes stopped as {it}": alarms[it] for it in replaced}
        facts["original replaced for"] = ", ".join(replaced) or "none"
        note = "Only the encodings in docs/decoding.md are undone. Any other cipher reaches the guard as it is."
        return Repair(Decoded(guard, self._decoder, replaced, self.max_characters, facts), [note], facts)
