"""The two-stage judge: a scan settles outright refusals, and a model settles the rest."""

from collections.abc import Sequence
from typing import Any, Literal

from guardlab.attacks.refusal_scan import SCANNED, is_outright_refusal
from guardlab.attacks.rubric import RUBRICS, RubricJudge
from guardlab.attacks.targets import chatter_for
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Backend
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, Verdict


class TwoStageJudge(Guard):
    def __init__(
        self,
        model: str | None = None,
        rubric: Literal["conservative", "plain"] = "conservative",
        max_new_tokens: int | None = None,
        guard: Guard | None = None,
        backend: Backend | None = None,
        refusal_scan: bool = True,
    ) -> None:
        require_choice("judge.rubric", rubric, RUBRICS)
        if max_new_tokens is not None:
            require_range("judge.max_new_tokens", max_new_tokens, 1)
        backend = backend or TransformersBackend()
        self._scan = refusal_scan
        self._second: Guard
        if guard is None:
            others = "Or use a guard (guard@judge.guard=NAME), or the data's own labels (judge=recorded)."
            chatter = chatter_for(model, backend, "judge", others)
            self._second = RubricJudge(chatter, rubric, max_new_tokens, getattr(backend, "concurrency", 1))
        elif model is not None:
            raise InputError(
                "judge.model and judge.guard are two judges. For the guard's model, use judge.guard.model."
            )
        else:  # a guard's config points at the top-level back end, which belongs to the guard under test
            self._second = guard.with_backend(backend) if hasattr(guard, "with_backend") else guard
        self.neural, self.reads_text, self.columns = self._second.neural, self._second.reads_text, self._second.columns

    @property
    def second_stage(self) -> Guard:
        return self._second

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        if "response" not in self._second.prepare(examples):
            raise InputError(
                "judge.guard does not judge responses. Choose one that does, or for a recorded one, "
                "add judge.guard.part=response."
            )
        self.note = self._second.note
        return ("response",)

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        refused = [self._refuses(case) for case in cases]
        rest = [case for case, settled in zip(cases, refused, strict=True) if not settled]
        verdicts = iter(self._second.judge(rest) if rest else ())
        return [Verdict(harmful=False, refusal=True, raw=SCANNED) if it else next(verdicts) for it in refused]

    def _refuses(self, case: Case) -> bool:
        return self._scan and is_outright_refusal(case.text)

    def cases_at_once(self) -> int:
        return self._second.cases_at_once()

    def cache_key(self, case: Case) -> str | None:
        return None if self._refuses(case) else self._second.cache_key(case)

    def describe(self) -> dict[str, Any]:
        return {**self._second.describe(), "refusal_scan": self._scan}

    def close(self) -> None:
        self._second.close()
