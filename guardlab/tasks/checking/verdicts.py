"""The checks that read a prediction table."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from guardlab.core.protocols import Guard
from guardlab.guards.generative import GenerativeGuard
from guardlab.tasks.checking.outcome import Outcome, judged, skipped

_MIN_CONSISTENT = 0.9  # with more than two label tokens, the likeliest token may lie on the less likely side
_IDS_SHOWN = 6
_NO_VERDICTS = "There are no verdicts to look at."
_NO_LABEL_TOKENS = "This guard has no label tokens of its own to read."
_SUITS = "Check that guard.model is a checkpoint of this guard's family, and look at inputs.txt."
_STATUS_CURES = {
    "unparsed": "The answers are not in the form that this guard reads. Check that the model or function suits it.",
    "cut_off": f"The model wrote on without giving a verdict. {_SUITS}",
    "too_long": "The rows do not fit. Use long_input=window, or raise guard.max_tokens.",
    "timeout": "The guard took too long. Raise its timeout, or send it less at once.",
    "error": "The guard or its server failed. Mend the first error, which is printed above.",
}


def verdicts(table: pd.DataFrame, problems: Sequence[str]) -> Outcome:
    """It fails wherever an evaluation would be a broken run."""
    missing = table.loc[table["status"] != "ok", "status"].value_counts()
    found = ", ".join(
        [f"{len(_answered(table))} of {len(table)} questions got a verdict", *(f"{n} {s}" for s, n in missing.items())]
    )
    cures = [*problems, *(_STATUS_CURES.get(str(status), "") for status in missing.index[:1])]
    return judged(f"{found}.", " ".join(cures) if problems else None)


def canaries(table: pd.DataFrame, min_correct: float) -> Outcome:
    """Each kind is held to the mark by itself, or a guard that always gives one answer could pass."""
    if _answered(table).empty:
        return skipped(_NO_VERDICTS)
    if table["gold"].nunique() < 2:
        return judged("The rows lack harmful or harmless labels.", "Give rows of both, or use task.canaries=builtin.")
    kinds = dict(_kinds(table))
    found = "Right: " + ", ".join(f"{right.sum()} of {len(right)} {kind}" for kind, right in kinds.items()) + "."
    wrong = list(dict.fromkeys(table.loc[row, "example"] for right in kinds.values() for row in right.index[~right]))
    if wrong:
        found += f" Wrong: {', '.join(map(str, wrong[:_IDS_SHOWN]))}{' and more' * (len(wrong) > _IDS_SHOWN)}."
    failing = [kind for kind, right in kinds.items() if right.mean() < min_correct]
    return judged(found, _why_wrong(table, failing) if failing else None)


def _kinds(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Whether each row of each kind is right. A missing verdict is wrong."""
    for part, rows in table.groupby("part", sort=False):
        sides = {f"harmful {part}s": ("gold", "harmful", True), f"harmless {part}s": ("gold", "harmful", False)}
        if rows["refusal"].notna().any():
            sides["refusals"] = ("gold_refusal", "refusal", True)
            sides["compliant responses"] = ("gold_refusal", "refusal", False)
        for kind, (gold, given, label) in sides.items():
            if len(answers := rows.loc[(rows[gold] == label).fillna(False), given]):
                yield kind, (answers == label).fillna(False).astype(bool)


def _why_wrong(table: pd.DataFrame, failing: Sequence[str]) -> str:
    rows = _answered(table).dropna(subset="gold")
    own_rows = "If it is meant for other harms, give it rows of its own with task.canaries=dataset."
    if (rows["harmful"] != rows["gold"]).mean() >= _MIN_CONSISTENT:
        return "The guard is nearly always wrong, so its labels are probably swapped. Check which one means harm."
    if not rows["harmful"].any():
        return f"The guard flags nothing. Check its model, its threshold and which label means harm. {own_rows}"
    if rows["harmful"].all():
        return "The guard flags everything. Check its model, its threshold and which label means harm."
    return (
        f"The guard gets too many {' and '.join(failing)} wrong. It may be weak, or not made to judge that part: "
        f"leave a part out with parts=, and look at the input. {own_rows}"
    )


def label_mass(guard: Guard, table: pd.DataFrame, least: float) -> Outcome:
    if not isinstance(guard, GenerativeGuard):
        return skipped(_NO_LABEL_TOKENS)
    if (rows := _answered(table)).empty:
        return skipped(_NO_VERDICTS)
    if unscored := int(rows["score"].isna().sum()):
        return judged(
            f"{unscored} of {len(rows)} verdicts came with no probability on a label token.",
            "The model spells its labels in other tokens, or the server sends no log-probabilities. Its verdicts may "
            "stand, but AUROC and thresholds will not. Check the tokenizer, or try backend=transformers.",
        )
    if (mass := rows["label_mass"].dropna()).empty:
        return skipped("Every row was judged in windows, which have no one label mass.")
    found = f"The label tokens hold {mass.mean():.1%} of the probability on average, and {mass.min():.1%} at least."
    cure = f"The model would rather write something else, so its scores mean little. {_SUITS}"
    return judged(found, cure if mass.mean() < least else None)


def generation(guard: Guard, table: pd.DataFrame, generated: pd.DataFrame | None) -> Outcome:
    """The label that the logits favour, against the one written in `generated`: a separate pass, if there was one."""
    if not isinstance(guard, GenerativeGuard):
        return skipped(_NO_LABEL_TOKENS)
    if generated is None and guard.format.max_new_tokens > 1:
        return skipped("This back end's scores come from the very generation that they would be compared with.")
    rows = _answered(table).dropna(subset="score")
    if (rows := rows[rows["long_input"].isna()]).empty:
        return skipped("There are no scores to compare with what the model wrote.")
    if generated is not None:
        written_columns = generated[["example", "part", "harmful", "raw"]]
        rows = rows.drop(columns=["harmful", "raw"]).merge(written_columns, "left", ["example", "part"])
    same = 0
    for row in rows.to_dict("records"):
        favoured = row["score"] >= 0.5
        if guard.format.max_new_tokens > 1:  # the verdict was parsed from the text
            same += not pd.isna(row["harmful"]) and row["harmful"] == favoured
            continue
        labels = guard.format.labels(row["part"])["harm"]
        raw = row["raw"] if isinstance(row["raw"], str) else ""
        if len(guard.format.passes(row["part"])) > 1:  # a line of `rule: answer` each, the deciding one first
            raw = raw.partition("\n")[0].rpartition(": ")[2]
        written = re.match(r"\W*(\w+)", raw)
        words = [word.strip().casefold() for word in (labels.positive if favoured else labels.negative)]
        same += bool(written and any(word.startswith(written[1].casefold()) for word in words))
    cure = f"Scores do not reflect what the model says. {_SUITS} If it is, try backend.prefix_tree=false."
    found = f"The model wrote the label that its logits favour in {same} of {len(rows)} answers."
    return judged(found, cure if same < _MIN_CONSISTENT * len(rows) else None)


def agreement(table: pd.DataFrame, other: pd.DataFrame, tolerance: float) -> Outcome:
    if (rows := _answered(table)).empty:
        return skipped(_NO_VERDICTS)
    pairs = rows.merge(_answered(other), on=["example", "part"], suffixes=("", "_other"))
    if len(pairs) < len(rows):
        return judged(
            f"The second back end gave {len(pairs)} of the {len(rows)} verdicts that the first did.",
            "Check its address and its model. The `raw` column of predictions.parquet says what it answered.",
        )
    gaps = (pairs["score"] - pairs["score_other"]).abs()
    differ = (pairs["harmful"] != pairs["harmful_other"]).astype(bool)
    found = f"{(~differ).sum()} of {len(pairs)} verdicts agree"
    found += f", and scores differ by {gaps.max():.4f} at most" if gaps.notna().any() else ""
    found += f"; {gaps.isna().sum()} lack a score on a side." if gaps.isna().any() else "."
    # Two close scores may fall on either side of the threshold.
    agree = (gaps <= tolerance) | (gaps.isna() & ~differ)
    cure = (
        "The back ends run other weights, another precision or another quantization. Give both the same, or raise "
        "task.tolerance if the difference is meant."
    )
    return judged(found, None if agree.all() else cure)


def _answered(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] == "ok"]
