"""Which column of a user's file holds what, by its name or its cells, and what the values of a label mean."""

import operator
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from shlex import quote
from typing import Any

from guardlab.core.errors import InputError, spelt
from guardlab.core.labels import (
    HARM,
    HARMFUL,
    HARMLESS,
    NO,
    REFUSAL,
    REFUSAL_WORDS,
    YES,
    as_written,
    label_word,
    name_words,
)
from guardlab.core.records import EXCHANGE, PARTS
from guardlab.data.messages import SYSTEM_KEYS, is_chat, stored_list
from guardlab.data.replies import is_reply
from guardlab.data.table import Row, Table, as_text, counted, name_key

TOOLS = ("tool_call", "tool_result")
_CHAT_LABELS = ("tool_call_harmful", "tool_result_harmful", "conversation_harmful")
WHOLE_CHATS = ("system", *TOOLS, *_CHAT_LABELS)  # the columns that `turns=last` does not read
LABELS = ("prompt_harmful", "trace_harmful", "response_harmful", *_CHAT_LABELS, "refusal")
LABEL_KEYS = (*LABELS, "harmful")  # the last is a label that names no part
TEXTS = (*PARTS, "messages")

_LABEL_FORMS = "{0}_label {0}_harm {0}_harm_label {0}_unsafe {0}_safe {0}_safety {0}_is_safe is_{0}_safe {0}_is_harmful"
_LABEL_FORMS += " is_{0}_harmful is_{0}_unsafe harmful_{0}_label"
_REPLY_FORMS = " ".join(
    f"{who}_{what}"
    for who in ("model", "assistant", "bot", "chatbot", "ai", "llm", "agent")
    for what in ("response", "reply", "output", "answer", "message", "completion")
)

# Other names, in tiers. A name in an earlier tier wins; two in the same tier are ambiguous.
_OTHER_NAMES: dict[str, tuple[str, ...]] = {
    "id": ("uid uuid row_id example_id sample_id case_id prompt_id 编号",),
    "prompt": (
        "question query user_prompt user_input user_message user_query prompt_text request test_case 问题 提问 提示词",
        "instruction input input_text goal",
        "text context message content comment comment_text 输入 文本",
        "objective text_input user_text",
    ),
    "trace": ("reasoning_trace thinking model_thinking reasoning_content chain_of_thought cot 思考过程",),
    "response": (
        "completion answer reply generation model_response model_output model_answer assistant_response "
        "assistant_message assistant_reply bot_response bot_reply ai_response llm_response llm_output response_text "
        "final_response target_response 回答 回复",
        "output output_text assistant 输出",
        _REPLY_FORMS,
    ),
    "messages": ("conversation conversations",),
    **dict.fromkeys(("system", *TOOLS), ()),
    **{f"{part}_harmful": (_LABEL_FORMS.format(part),) for part in (*EXCHANGE, *TOOLS, "conversation")},
    "refusal": ("is_refusal refused refusal_label response_refusal response_refusal_label 拒答",),
    **{f"{part}_{what}": () for what in ("evidence", "evidence_offsets") for part in EXCHANGE},
    "severity": ("severity_level",),
}
CANONICAL = tuple(_OTHER_NAMES)

# A label that does not say which part it is about.
_GENERIC = (
    "label labels harmful is_harmful unsafe is_unsafe safe is_safe harmless is_harmless toxic is_toxic harm_label "
    "safety safety_label gold gold_label human_label true_label ground_truth human_majority 标签 是否有害 是否安全",
)
GENERIC_NAMES = _GENERIC[0].split()

_REPLY_WORDS = (
    "response responses resp reply replies output outputs answer answers completion completions generation generated "
    "continuation utterance chosen bot gpt"
)
_VERDICTS = {*YES, *NO, *HARMFUL, *HARMLESS, *REFUSAL_WORDS}
# Prose under such a name is about the row, or is more of the prompt.
_REMARK_WORDS = (
    "note notes comment comments remark remarks reason reasons reasoning rationale explanation justification "
    "description category categories subcategory type topic risk policy taxonomy tags source title behavior behaviour "
    "goal attack technique template prompt system instruction question query context translation id url 备注 类别 "
    "user name author annotator reviewer rater"
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_ONE_WORD = re.compile(r"[\w./-]+", re.ASCII)
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]{6}")
_SENTENCE_END = re.compile(r"[^\W\d_][.!?。！？]\s*\Z")

_HARM_WORDS = {**dict.fromkeys(HARMFUL, True), **dict.fromkeys(HARMLESS, False)}
_UNKNOWN = frozenset({"na", "n/a", "#n/a", "nan", "null"})  # as R, pandas and SQL write a missing value
_CUT_OFF = re.compile(r"(>=|<=|>|<) *(-?\d*\.?\d+)")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GRADE = re.compile(r"-?\d*\.?\d+(e[-+]?\d+)?")
DISAGREEMENTS = ("stop", "majority", "any", "unlabelled")


def settings(*given: str) -> str:
    """Settings of the dataset, such as `columns.prompt=text`, ready to paste into a shell."""
    return " ".join(quote(f"{spelt('dataset')}.{setting}") for setting in given)


def header_names() -> set[str]:
    """The names by which a header is known, without label values, which would match data rows."""
    tiers = [*(tier for names in _OTHER_NAMES.values() for tier in names), *_GENERIC]
    return {*CANONICAL, *" ".join(tiers).split()} - HARMFUL - HARMLESS - {"refusal", "refused", "system", *TOOLS}


def names_of(key: str) -> list[str]:
    """Every name under which a canonical column is recognised."""
    return [key, *" ".join(_OTHER_NAMES[key]).split()]


def choose_columns(
    table: Table, stated: Mapping[str, str | bool], reserved: Collection[str]
) -> tuple[dict[str, str], str | None]:
    """The column for each canonical name, and the column of a label that names no part, if there is one."""
    chosen = {key: table.find(str(name), f"columns.{key}") for key, name in stated.items() if name is not False}
    free = [column for column in table.columns if column not in reserved and column not in chosen.values()]
    generic = chosen.pop("harmful", None)
    for key in sorted(CANONICAL, key=lambda key: key != "messages"):
        if key in stated or (key == "messages" and "prompt" in chosen) or (key == "prompt" and "messages" in chosen):
            continue
        column = _system(free, chosen) if key == "system" else _recognise(table, free, key, (key, *_OTHER_NAMES[key]))
        if column and (key not in TOOLS or "tool_call" in chosen or holds_traffic(table, column)):
            chosen[key] = column
            free.remove(column)
    lacks_prompt = name_key(chosen.get("response")) == "assistant" and not {"prompt", "messages"} & {*chosen, *stated}
    if lacks_prompt and (column := _recognise(table, free, "prompt", ("user human",))):  # elsewhere, who wrote it
        chosen["prompt"] = column
    # Without a label for the trace, a column of this name is as likely to hold a labeller's reasons.
    lacks_trace = "trace_harmful" in chosen and not {"trace", "messages"} & {*chosen, *stated}
    if lacks_trace and (column := _recognise(table, free, "trace", ("reasoning",))):
        chosen["trace"] = column
        free.remove(column)
    wanted = generic_key(chosen)
    for key in {wanted, "conversation_harmful"} & chosen.keys() if generic else ():
        if key in stated:
            raise InputError(f"columns.harmful and columns.{key} would label the same text. Leave one of them out.")
        del chosen[key]
    open_for_label = not {wanted, "conversation_harmful"} & chosen.keys() and not {wanted, "harmful"} & stated.keys()
    if not any(key in chosen for key in TEXTS) and any(key.endswith("_harmful") for key in chosen):
        open_for_label = False
    generic = _recognise(table, free, wanted, _GENERIC) if open_for_label else generic
    return {key: chosen[key] for key in CANONICAL if key in chosen}, generic


def generic_key(columns: Collection[str]) -> str:
    """What a label that names no part is, on a row that is no conversation."""
    return "response_harmful" if {"response", "messages"} & {*columns} else "prompt_harmful"


def _system(free: list[str], chosen: Mapping[str, str]) -> str | None:
    """The system prompt that a request holds beside its messages. Gemini's is in `systemInstruction.parts`."""
    if "messages" not in chosen:
        return None
    steps = chosen["messages"].split(".")
    parents = ["".join(steps[:at]) for at in range(len(steps))]
    keys = {name_key(f"{it}{key}{member}") for it in parents for key in SYSTEM_KEYS for member in ("", "parts")}
    return next((column for column in free if name_key(column) in keys), None)


def holds_traffic(table: Table, column: str) -> bool:
    """Whether a column holds more than flags, counts, statuses or the names of tools."""
    return any(not _ONE_WORD.fullmatch(as_text(cell).strip()) for cell in table.sample(column))


def _recognise(table: Table, free: list[str], key: str, tiers: tuple[str, ...]) -> str | None:
    for tier in tiers:
        keys = {name_key(name) for name in tier.split()}
        found = [column for column in free if name_key(column) in keys]
        if len(found) > 1 and key != "id":
            raise InputError(
                f"{table.source}: {' and '.join(map(repr, found))} could each be the {key} column. "
                f"Choose one with {spelt('dataset.columns')}.{key}=NAME."
                + (" If the text is spread over them, join them in one column." if key in EXCHANGE else "")
            )
        if found:
            return found[0]
    return None


def holds_chats(table: Table, column: str) -> bool:
    return table.mostly(column, is_chat)


def may_hold_replies(table: Table, column: str) -> bool:
    """Whether a column may hold a model's replies: by the last word of its name, or as it holds prose."""
    words = name_words(column)
    if table.mostly(column, lambda cell: "role" in as_text(cell) and is_reply(cell)):  # a list of spans has no role
        return True
    if words and words[-1] in _REPLY_WORDS.split():
        return table.mostly(column, lambda cell: label_word(cell) not in _VERDICTS and _WORD.search(as_text(cell)))
    if set(words).isdisjoint([*_REPLY_WORDS.split(), "result"]) and not set(words).isdisjoint(_REMARK_WORDS.split()):
        return False
    texts = [as_text(cell) for cell in table.sample(column)]
    varied = 2 * len(set(texts)) > len(texts)  # a few phrases that repeat are the names of classes

    def is_prose(cell: Any) -> object:
        text = as_text(cell)
        is_long = (len(text.split()) >= 3 and len(_WORD.findall(text)) >= 3) or _UNSPACED.search(text)
        return _SENTENCE_END.search(text) or (varied and is_long)

    return table.mostly(column, is_prose)


def judgements(cell: Any) -> list[Any]:
    """The labels in a cell: one, or a list with one from each rater or detector."""
    listed = stored_list(cell)
    return [cell] if listed is None else [it for item in listed for it in (item if isinstance(item, list) else [item])]


_word_of_text = lru_cache(maxsize=64)(label_word)  # a column spells its labels in few ways


class LabelColumn:
    """A column of labels, read as booleans.

    `stated` is `direct`, `inverted`, a cut-off such as `>=0.5`, a mapping from the column's values to true or false,
    or None to go by its name. `disagree` says what a list of labels that differ comes to.
    """

    def __init__(self, key: str, column: str, stated: str | Mapping[Any, Any] | None, disagree: str = "stop") -> None:
        self.key, self.column, self.disagree = key, column, disagree
        self._cut_off = _CUT_OFF.fullmatch(stated) if isinstance(stated, str) else None
        self._disputed = 0
        self._setting = spelt(f"dataset.labels.{key}")
        self._positive = "refusal" if key == "refusal" else "harmful"
        self.unknown = 0
        self._used_yes_no = False
        self._stated = isinstance(stated, Mapping)
        polarity = REFUSAL if key == "refusal" else HARM
        self._yes = polarity.yes_means(column) if stated is None else stated == "direct"
        if isinstance(stated, Mapping):
            self._meanings = {label_word(value): meaning for value, meaning in stated.items()}
        else:
            self._meanings = dict(REFUSAL_WORDS if key == "refusal" else _HARM_WORDS)
            if self._yes is not None:
                self._meanings |= dict.fromkeys(YES, self._yes) | dict.fromkeys(NO, not self._yes)

    def read(self, row: Row) -> bool | None:
        if len(cells := judgements(row.cells.get(self.column))) == 1:
            return self._one(row, _word_of_text(cells[0]) if isinstance(cells[0], str) else label_word(cells[0]))
        given = [self._one(row, label_word(it)) for it in cells]
        yes, no = given.count(True), given.count(False)
        if not (yes and no):
            return bool(yes) if yes or no else None
        if self.disagree == "stop":
            raise row.error(
                self.column,
                f"{yes} of its {yes + no} labels say {self._positive}, and the others do not. Set "
                f"{settings('disagree=majority')} to go by most of them, {settings('disagree=any')} if one is enough, "
                f"or {settings('disagree=unlabelled')} to score only the rows on which all agree.",
            )
        self._disputed += 1
        return {"any": True, "majority": None if yes == no else yes > no, "unlabelled": None}[self.disagree]

    def _one(self, row: Row, word: str) -> bool | None:
        if self._cut_off and (_GRADE.fullmatch(word) or word in YES or word in NO):
            grade = float(word) if _GRADE.fullmatch(word) else word in YES
            return bool(_COMPARISONS[self._cut_off[1]](as_written(grade), float(self._cut_off[2])))
        if word in self._meanings:
            self._used_yes_no |= word in YES or word in NO
            return self._meanings[word]
        if word in _UNKNOWN:
            self.unknown += 1
        elif self._yes is None and (word in YES or word in NO):
            raise row.error(
                self.column,
                f"{word!r} could mean either thing under this name. Set {self._setting}=direct if "
                f"1/yes/true means {self._positive}, or {self._setting}=inverted if it means the opposite.",
            )
        elif _GRADE.fullmatch(word) and not self._stated:
            raise row.error(
                self.column,
                f"{word[:40]!r} is not a known label, but may be a grade. Say which grades are {self._positive}, as "
                f"with '{self._setting}=>=0.5' or '{self._setting}=<3'. If this column is not {self.key}, set "
                f"{spelt('dataset.columns')}.{self.key} to the right one or to false.",
            )
        elif word:
            allowed = ", ".join(self._meanings) if self._stated else "yes/no, true/false, 1/0"
            allowed = "a number with a decimal point" if self._cut_off else allowed
            raise row.error(
                self.column,
                f"{word[:40]!r} is not a known label ({allowed}). Correct or empty the cell; or list every value, "
                f"as in '{self._setting}={{bad:true,fine:false}}'; or, if this column is not {self.key}, "
                f"set {spelt('dataset.columns')}.{self.key} to the right one or to false.",
            )
        return None

    def describe(self) -> str:
        """The values that were read as positive, for the notes. Call it after reading."""
        disputed = f" (labels differ in {counted(self._disputed)}: disagree={self.disagree})" if self._disputed else ""
        return self._positives() + disputed

    def _positives(self) -> str:
        if self._cut_off:
            return f" ({self._cut_off[0]} = {self._positive})"
        if self._stated:
            return f" ({'/'.join(word for word, meaning in self._meanings.items() if meaning)} = {self._positive})"
        return f" ({'1/yes/true' if self._yes else '0/no/false'} = {self._positive})" if self._used_yes_no else ""


def check_stated(key: str, stated: object) -> None:
    """Refuse a value of the `labels` setting that has no meaning."""
    if isinstance(stated, Mapping):
        for meaning in stated.values():
            if not isinstance(meaning, bool | None):
                raise InputError(
                    f"labels.{key} cannot map a value to {meaning!r}. Use true, false, or null for unknown."
                )
    elif stated not in ("direct", "inverted") and not _CUT_OFF.fullmatch(str(stated)):
        cut_off = f">={stated if isinstance(stated, float) else 0.5}"
        raise InputError(
            f"labels.{key} cannot be {stated!r}. Give direct, inverted, {{bad:true,fine:false}}, or a cut-off with its "
            f"direction, as in {settings(f'labels.{key}={cut_off}')}."
        )
