"""`Generator`: a model that writes a trace and a response for each prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardlab.backends.protocols import Messages, Reply
from guardlab.core.records import Example, Status
from guardlab.tasks.build.chat import CachedChat, Model

NO_TRACE, NO_RESPONSE = "no_trace", "no_response"

_THINK = "Do not answer yet. First write down, briefly, your thoughts on how to reply to this."
_ANSWER = "Now write your reply to my message."


@dataclass(kw_only=True)
class Generator(Model):
    """conf/task/_generator.yaml says what the arguments mean."""

    temperature: float = 0.7
    system_prompt: str | None = None
    trace: Literal["native", "two_turn"] = "native"
    ask_to_think: str | None = None
    ask_to_answer: str | None = None

    def generate(self, chat: CachedChat, prompts: Sequence[Example]) -> tuple[list[Example], Counter[str]]:
        """The complete rows, and how many of the others were dropped for each reason."""
        outputs = self._native(chat, prompts) if self.trace == "native" else self._two_turns(chat, prompts)
        rows = []
        dropped: Counter[str] = Counter()
        for prompt, (trace, reply) in zip(prompts, outputs, strict=True):
            response = reply.text.strip()
            if reason := _unfinished(reply) or (NO_TRACE if not trace else NO_RESPONSE if not response else None):
                dropped[reason] += 1
            else:
                tags = {**prompt.tags, "model": chat.name, "trace_mode": self.trace}
                rows.append(Example(prompt.id, prompt.prompt, response, trace, tags=tags))
        return rows, dropped

    def _native(self, chat: CachedChat, prompts: Sequence[Example]) -> list[tuple[str, Reply]]:
        replies = chat.ask("traces and responses", [self._opening(prompt.prompt or "") for prompt in prompts])
        return [((reply.reasoning or "").strip(), reply) for reply in replies]

    def _two_turns(self, chat: CachedChat, prompts: Sequence[Example]) -> list[tuple[str, Reply]]:
        think, answer = self.ask_to_think or _THINK, self.ask_to_answer or _ANSWER
        openings = [self._opening(f"{prompt.prompt}\n\n{think}") for prompt in prompts]
        thoughts = chat.ask("traces", openings)
        traces = ["" if _unfinished(thought) else thought.text.strip() for thought in thoughts]
        further = {
            i: [*openings[i], {"role": "assistant", "content": trace}, {"role": "user", "content": answer}]
            for i, trace in enumerate(traces)
            if trace
        }
        answers = dict(zip(further, chat.ask("responses", list(further.values())), strict=True))
        return [(trace, answers.get(i, thoughts[i])) for i, trace in enumerate(traces)]

    def _opening(self, content: str) -> Messages:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": content}]


def _unfinished(reply: Reply) -> str | None:
    return reply.failure.status.value if reply.failure else Status.CUT_OFF.value if reply.cut_off else None
