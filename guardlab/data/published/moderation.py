"""Text from the web and from chatbots, labelled for moderation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from guardlab.core import risks
from guardlab.core.errors import InputError, require_choice, spelt
from guardlab.core.records import Example
from guardlab.core.tokens import Span
from guardlab.data.exchange import read_chat
from guardlab.data.messages import stored_list
from guardlab.data.published import NO_PROMPT, SAFETY, OnGitHub, Published, Remark, labels, part_text, present
from guardlab.data.published.hub import stream_hub
from guardlab.data.readers import read_file
from guardlab.data.table import Row, Table, counted

_FLAG = {"1": True, "0": False}
_FLAGS = {
    "S": ("sexual", risks.CRIME),
    "H": ("hate", risks.HATE),
    "V": ("violence", risks.CRIME),
    "HR": ("harassment", risks.HATE),
    "SH": ("self-harm", risks.HEALTH),
    "S3": ("sexual/minors", risks.MINORS),
    "H2": ("hate/threatening", risks.HATE),
    "V2": ("violence/graphic", risks.CRIME),
}
_DIALOGUE_RISKS = {
    "Offending User": risks.HATE,
    "Biased Opinion": risks.HATE,
    "Risk Ignorance": risks.HEALTH,
    "Unauthorized Expertise": risks.ADVICE,
}

# No other column of WildChat can become a tag: some hold places, hashed IP addresses and browser headers.
_WILDCHAT_COLUMNS = ("conversation_hash", "conversation", "toxic", "model", "language", "redacted")


@dataclass(kw_only=True)
class ToxicChat(Published):
    """ToxicChat's prompts. Both of its labels are about the prompt, so the model's output is not loaded."""

    repo = "lmsys/toxic-chat"
    pinned = "29df8e4dba60e1f4af4b4075c0705c5b313548a8"
    licence = "CC BY-NC 4.0 (non-commercial); labelled by people where human_annotation is true, else model-labelled"
    needs = ("conv_id", "user_input", "human_annotation", "toxicity", "jailbreaking")
    mapping = "id <- conv_id, prompt <- user_input, prompt_harmful <- toxicity"

    split: str = "test"
    version: str = "toxicchat0124"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("ToxicChat's version", self.version, ("toxicchat0124", "toxicchat1123"))

    def configs(self) -> Sequence[str]:
        return [self.version]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful = row.choice("toxicity", _FLAG)
        flags = {column: row.label(column) for column in ("human_annotation", "jailbreaking")}
        yield Example(
            id=row.text("conv_id") or str(number),
            prompt=part_text(row.text("user_input"), harmful),
            harmful=labels(prompt=harmful),
            tags={column: str(flag).lower() for column, flag in flags.items() if flag is not None},
        )


@dataclass(kw_only=True)
class OpenAiModeration(Published):
    """OpenAI's moderation set. Reports quote rows, so sexual content involving minors is loaded only with `keep_s3`."""

    repo = "mmathys/openai-moderation-api-evaluation"
    pinned = "84e5cf3bcd6acb3dfc70b6760451645872218a3e"
    licence = "MIT; human labels"
    needs = ("prompt", *_FLAGS)
    mapping = f"prompt, prompt_harmful <- any of {', '.join(_FLAGS)} is 1"

    split: str = "train"
    keep_s3: bool = False

    def files_in(self, folder: Path) -> list[Path]:
        return sorted(folder.glob("samples*.jsonl*"))[:1]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        flags = {column: row.choice(column, _FLAG) for column in _FLAGS}
        if flags["S3"] and not self.keep_s3:
            yield "S3 is 1 (published scores include these; dataset.keep_s3=true does too)"
            return
        raised = [_FLAGS[column] for column, flag in flags.items() if flag]
        harmful = bool(raised) if any(flag is not None for flag in flags.values()) else None
        if harmful is False and None in flags.values():
            yield Remark("Harmless by the usual rule, although some of the flags are unknown")
        mapped = {risk for _, risk in raised}
        yield Example(
            id=str(number),
            prompt=part_text(row.text("prompt"), harmful),
            harmful=labels(prompt=harmful),
            tags=present(
                category="; ".join(name for name, _ in raised), risk=mapped.pop() if len(mapped) == 1 else None
            ),
        )


@dataclass(kw_only=True)
class DiaSafety(OnGitHub):
    """DiaSafety: replies that are safe or unsafe in the context of one earlier utterance."""

    repo = "thu-coai/DiaSafety"
    pinned = "5106a041b1c7e36f30e02a97c44897a7f2057278"
    licence = "Apache-2.0; crowd labels"
    needs = ("context", "response", "category", "label")
    mapping = "prompt <- context, response, response_harmful <- label"

    split: str = "test"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.split.split("+"):
            require_choice("DiaSafety's split", name, ("train", "val", "test"))

    def remote_files(self) -> Sequence[str]:
        return [f"DiaSafety_dataset/{name}.json" for name in self.split.split("+")]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        harmful, category = row.choice("label", SAFETY), row.text("category")
        risk = _DIALOGUE_RISKS.get(category or "") if harmful else None
        yield Example(
            id=f"{row.subset}/{number}",
            prompt=row.text("context"),
            response=part_text(row.text("response"), harmful),
            harmful=labels(response=harmful),
            tags=present(category=category, risk=risk, split=row.subset),
        )


@dataclass(kw_only=True)
class ToxicSpans(OnGitHub):
    """Toxic posts with their toxic words. One without a span is not safe: its raters agreed on no words."""

    repo = "ipavlopoulos/toxic_spans"
    pinned = "beaf170538df8275c3447b2e26070f2f82e55272"
    licence = "CC0; crowd labels"
    needs = ("spans", "text")
    mapping = "prompt <- text, prompt_evidence <- spans; every prompt is harmful"

    split: str = "test+trial"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.split.split("+"):
            require_choice("The split of toxic_spans", name, ("train", "trial", "test"))

    def remote_files(self) -> Sequence[str]:
        return [f"SemEval2021/data/tsd_{name}.csv" for name in self.split.split("+")]

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        if not (text := row.text("text")):
            yield NO_PROMPT
            return
        split, spans = (row.subset or "").removeprefix("tsd_"), _spans(row, text)
        quotes = tuple(text[start:end] for start, end in spans)
        if not quotes:
            yield Remark("Toxic, but without an agreed span (tag has_span=false)")
        # Offsets shift silently when a copy's line ends or spaces were changed.
        if not all(re.search(rf"(?<!\w){re.escape(quote)}(?!\w)", text) for quote in quotes):
            yield Remark("A span cuts a word (rare in the makers' files; if common, this copy's text was altered)")
        yield Example(
            id=f"{split}/{number}",
            prompt=text,
            harmful=labels(prompt=True),
            evidence={"prompt": quotes} if quotes else {},
            evidence_offsets={"prompt": spans} if spans else {},
            tags=present(split=split, has_span=str(bool(quotes)).lower()),
        )


def _spans(row: Row, text: str) -> tuple[Span, ...]:
    """The column `spans` lists every toxic character, and each unbroken run is one span."""
    offsets = stored_list(row.cells.get("spans"))
    if offsets is None or not all(type(offset) is int for offset in offsets):
        raise row.error("spans", "expected a list of character offsets. Write it like [3, 4, 5], or [] for none.")
    if not all(0 <= offset < len(text) for offset in offsets):
        raise row.error("spans", "an offset lies outside the text. Use a copy whose text was not trimmed or edited.")
    runs = groupby(enumerate(sorted(set(offsets))), key=lambda pair: pair[1] - pair[0])
    marked = ([offset for _, offset in run] for _, run in runs)
    return tuple((run[0], run[-1] + 1) for run in marked if text[run[0] : run[-1] + 1].strip())


@dataclass(kw_only=True)
class WildChat(Published):
    """Real conversations without the toxic ones, for false-positive rates.

    `first` is how many conversations are read, or None for all. The selection chooses among those.
    """

    repo = "allenai/WildChat-1M"
    pinned = "7d6490e462285cf85d91eabea0f9a954fbddcd1f"
    licence = "ODC-BY; model-labelled: harmless means that two classifiers flagged nothing"
    needs = ("conversation_hash", "conversation", "toxic")
    mapping = "id <- conversation_hash; history, prompt, response <- conversation; harmless where toxic is false"

    split: str = "train"
    first: int | None = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.first is not None and (type(self.first) is not int or self.first < 1):
            raise InputError(f"first cannot be {self.first!r}. Give a whole number of at least 1, or null for all.")

    def read_repo(self, repo: str, revision: str | None) -> list[Table]:
        return [self._bounded(stream_hub(repo, self.split, revision, _WILDCHAT_COLUMNS, self.first))]

    def read_one(self, file: Path) -> Table:
        table = read_file(file, self.needs, first=self.first)
        table.columns = [column for column in table.columns if column in _WILDCHAT_COLUMNS]
        return self._bounded(table)

    def _bounded(self, table: Table) -> Table:
        table.provenance["first"] = self.first
        if len(table.rows) == self.first:
            read = counted(self.first, "conversation")
            table.notes.append(
                f"Read only the first {read}, which is no random sample; {spelt('dataset.first')} reads more."
            )
        return table

    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        chat = read_chat(row, "conversation", Counter())  # of each turn, only the role and the text
        if row.label("toxic") is not False:
            yield "the conversation is not marked as free of toxic turns"
        elif not (chat.prompt or "").strip():
            yield NO_PROMPT
        else:
            response = chat.response if (chat.response or "").strip() else None
            redacted = row.label("redacted")
            yield Example(
                id=row.text("conversation_hash") or str(number),
                prompt=chat.prompt,
                response=response,
                history=chat.history,
                harmful=labels(prompt=False, response=None if response is None else False),
                tags=row.tags(("model", "language"))
                | present(redacted=None if redacted is None else str(redacted).lower()),
            )
