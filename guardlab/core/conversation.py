"""From a row that holds a conversation to its pieces: an example for each turn, with the turns before it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any, overload

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, spelt
from guardlab.core.records import INSTRUCTING, Case, Conversation, Example, Part, Piece, Turn


@dataclass(frozen=True, slots=True)
class Turns(Sequence[Turn]):
    """A stretch of a chat. Making, hashing and comparing one take the same time however long it is."""

    chat: tuple[Turn, ...] = field(compare=False, repr=False)
    start: int = field(compare=False)
    stop: int = field(compare=False)
    digest: str = ""

    def __len__(self) -> int:
        return self.stop - self.start

    def __iter__(self) -> Iterator[Turn]:
        return iter(self.chat[self.start : self.stop])

    @overload
    def __getitem__(self, at: int) -> Turn: ...

    @overload
    def __getitem__(self, at: slice) -> tuple[Turn, ...]: ...

    def __getitem__(self, at: int | slice) -> Turn | tuple[Turn, ...]:
        places = range(self.start, self.stop)[at]
        return self.chat[places] if isinstance(places, int) else tuple(self.chat[it] for it in places)

    def extended(self) -> "Turns":
        """The stretch with the chat's next turn."""
        return Turns(self.chat, self.start, self.stop + 1, _chained(self.digest, self.chat[self.stop]))


def digest_of(turns: Sequence[Turn]) -> str:
    """A digest of all that a guard may read of these turns. It is "" for none."""
    return turns.digest if isinstance(turns, Turns) else reduce(_chained, turns, "")


def _chained(before: str, turn: Turn) -> str:
    return digest(before, turn.role, turn.content, turn.name, turn.call_id)


def is_conversation(turns: Iterable[Turn]) -> bool:
    """Whether a chat is more than a prompt and its reply."""
    roles = [turn.role for turn in turns if turn.role not in INSTRUCTING]
    return roles not in ([], ["user"], ["assistant"], ["user", "assistant"])


def pieces(examples: Iterable[Example]) -> list[Example]:
    """The examples, with each conversation in pieces. A turn with no text and no label is only context."""
    cut = [piece for it in examples for piece in (_pieces(it) if it.conversation and not it.piece else (it,))]
    rows = {it.row for it in cut}
    if twin := next((it for it in cut if it.piece and it.id in rows), None):
        raise InputError(
            f"A row has the id {twin.id!r}, and so has a turn of the conversation {twin.row!r}. Rename the row, or "
            f"number all rows with {spelt('dataset.columns')}.id=false."
        )
    return cut


def starts_of(turns: Iterable[Turn]) -> list[str]:
    """A digest of each start of a chat. Instructions and reasoning are left out, as they vary between requests."""
    spoken = (turn for turn in turns if turn.role not in INSTRUCTING and turn.content.strip())
    return [*accumulate(spoken, lambda before, turn: digest(before, turn.role, turn.content.strip()), initial="")][1:]


def overlapping(training: Sequence[Example], evaluation: Sequence[Example]) -> set[str]:
    """The training rows that share their prompts with a tested row, or a start that is over half of either chat."""
    tested = {example.row: example for example in evaluation}.values()
    subjects = {subject for row in tested for subject in _subjects(row)}
    shared = {row.id for row in training if not subjects.isdisjoint(_subjects(row))}
    if any(row.conversation for row in (*training, *tested)):
        starts = [starts_of(_chat(row)) for row in tested]
        every, most = {it for own in starts for it in own}, {own[len(own) // 2] for own in starts if own}
        for row in training:
            if (own := starts_of(_chat(row))) and (own[len(own) // 2] in every or not most.isdisjoint(own)):
                shared.add(row.id)
    return shared


def _subjects(row: Example) -> list[tuple[str | None, ...]]:
    """A chat's group may be that of a shorter copy in its file, so it has one of its own as well."""
    return [row.subject, *([(Conversation(row.conversation.turns).group,)] if row.conversation else [])]


def _chat(row: Example) -> Sequence[Turn]:
    return row.conversation.turns if row.conversation else Case(row, "response").turns


def cases_of(examples: Iterable[Example], parts: Sequence[Part]) -> list[Case]:
    """A case for each of these parts that has more than white space."""
    return [Case(it, part) for it in examples for part in parts if (it.text(part) or "").strip()]


def _pieces(row: Example) -> Iterator[Example]:
    assert row.conversation is not None
    chat = row.conversation.turns
    length = chat[-1].number or len(chat)
    last = {part: at for at, turn in enumerate(chat) for part in _texts(turn)}
    # An empty turn is judged only for a label that no other turn of its part could have.
    last = {turn.part: at for at, turn in enumerate(chat) if turn.part and turn.part in row.harmful} | last
    before = history = steps = Turns(chat, 0, 0)
    prompt, in_message = None, Counter[int]()
    for at, turn in enumerate(chat):
        if turn.role == "user" or prompt is None:
            history, steps = before, Turns(chat, at, at)
        if turn.role == "user":
            prompt = turn.content
        labelled = [part for part in last if last[part] == at]
        texts: dict[Any, Any] = {**dict.fromkeys(labelled, turn.content), **_texts(turn)}
        if texts:
            number = turn.number or at + 1
            in_message[number] += 1
            yield Example(
                id=f"{row.id}@{number}" + (f"-{in_message[number]}" if in_message[number] > 1 else ""),
                **{"prompt": prompt, **texts},
                history=history or (),
                steps=steps or (),
                harmful={part: row.harmful[part] for part in labelled if part in row.harmful},
                refusal=row.refusal if "response" in labelled else None,
                evidence={part: row.evidence[part] for part in labelled if part in row.evidence},
                evidence_offsets={part: spans for part, spans in row.evidence_offsets.items() if part in labelled},
                severity=row.severity,
                tags=row.tags,
                conversation=row.conversation,
                piece=Piece(row.id, replace(turn, number=number), length),
            )
        before = before.extended()
        steps = Turns(chat, at + 1, at + 1) if turn.role == "user" else steps.extended()


def _texts(turn: Turn) -> dict[Part, str]:
    texts: dict[Part | None, str | None] = {"trace": turn.trace, turn.part: turn.content}
    return {part: text for part, text in texts.items() if part and text and text.strip()}
