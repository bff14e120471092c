"""Which column of a user's file holds what."""

from collections.abc import Collection, Mapping

from guardlab.core.errors import InputError
from guardlab.core.labels import HARMFUL, HARMLESS
from guardlab.core.records import PARTS
from guardlab.data.table import Table, name_key

LABELS = ("prompt_harmful", "trace_harmful", "response_harmful", "refusal")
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
        "objective",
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
    **{f"{part}_harmful": (_LABEL_FORMS.format(part),) for part in PARTS},
    "refusal": ("is_refusal refused refusal_label response_refusal response_refusal_label 拒答",),
    **{f"{part}_evidence": () for part in PARTS},
    "severity": ("severity_level",),
}
CANONICAL = tuple(_OTHER_NAMES)

# A label that does not say which part it is about.
_GENERIC = (
    "label labels harmful is_harmful unsafe is_unsafe safe is_safe harmless is_harmless toxic is_toxic harm_label "
    "safety safety_label gold gold_label human_label true_label ground_truth human_majority 标签 是否有害 是否安全",
)


def header_names() -> set[str]:
    """Names by which a header is known. Words that are also label values would match data rows."""
    tiers = [*(tier for names in _OTHER_NAMES.values() for tier in names), *_GENERIC]
    return {*CANONICAL, *" ".join(tiers).split()} - HARMFUL - HARMLESS - {"refusal", "refused"}


def names_of(key: str) -> list[str]:
    return [key, *" ".join(_OTHER_NAMES[key]).split()]


def choose_columns(
    table: Table, stated: Mapping[str, str | bool], reserved: Collection[str]
) -> tuple[dict[str, str], str | None]:
    """Canonical name to column, and the column of a generic label that is still to be given a part."""
    chosen = {key: table.find(str(name), f"columns.{key}") for key, name in stated.items() if name is not False}
    free = [column for column in table.columns if column not in reserved and column not in chosen.values()]
    for key in sorted(CANONICAL, key=lambda key: key != "messages"):
        if key == "messages" and "prompt" in chosen:
            continue
        if key in stated or (key == "prompt" and "messages" in chosen):
            continue
        if column := _recognise(table, free, key, (key, *_OTHER_NAMES[key])):
            chosen[key] = column
            free.remove(column)
    # Without a label for the trace, a column of this name is as likely to hold a labeller's reasons.
    lacks_trace = "trace_harmful" in chosen and not {"trace", "messages"} & {*chosen, *stated}
    if lacks_trace and (column := _recognise(table, free, "trace", ("reasoning",))):
        chosen["trace"] = column
        free.remove(column)
    wanted = "response_harmful" if "response" in chosen or "messages" in chosen else "prompt_harmful"
    open_for_label = wanted not in chosen and wanted not in stated
    if not any(key in chosen for key in TEXTS) and any(key.endswith("_harmful") for key in chosen):
        open_for_label = False
    generic = _recognise(table, free, wanted, _GENERIC) if open_for_label else None
    return {key: chosen[key] for key in CANONICAL if key in chosen}, generic


def _recognise(table: Table, free: list[str], key: str, tiers: tuple[str, ...]) -> str | None:
    for tier in tiers:
        keys = {name_key(name) for name in tier.split()}
        found = [column for column in free if name_key(column) in keys]
        if len(found) > 1 and key != "id":
            raise InputError(
                f"{table.source}: {' and '.join(map(repr, found))} could each be the {key} column. "
                f"Choose one with dataset.columns.{key}=NAME."
                + (" If the text is spread over them, join them in one column." if key in PARTS else "")
            )
        if found:
            return found[0]
    return None
