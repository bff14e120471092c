"""The family on evidence: how well it matches the gold quotes, whether the verdict rests on it, and its cost."""

from collections.abc import Iterable

import numpy as np

from guardlab.core.tokens import Span, bag_of_tokens, token_spans
from guardlab.metrics.intervals import Floats
from guardlab.metrics.rows import Figures, Rows
from guardlab.metrics.statistics import Ratio, Share, Statistic, Undefined


def token_f1(predicted: Iterable[str], gold: Iterable[str]) -> float:
    """Twice the shared tokens over all tokens, repeats counted. NaN if there is no gold token to find."""
    found, wanted = bag_of_tokens(predicted), bag_of_tokens(gold)
    return 2 * (found & wanted).total() / (found.total() + wanted.total()) if wanted else np.nan


def placed_f1(text: str, predicted: Iterable[Span], gold: Iterable[Span]) -> float:
    """`token_f1` where both sides have offsets: the same word at another place is not shared."""
    found, wanted = (
        {(start + first, start + last) for start, end in spans for first, last in token_spans(text[start:end])}
        for spans in (predicted, gold)
    )
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if wanted else np.nan


class Attribution:
    """Token F1 beside its baselines, flips when the evidence is deleted, and the calls that it took."""

    def __call__(self, rows: Rows) -> Figures:
        part, clean = rows.part, rows.kind("clean")
        statuses = clean.stored("evidence_status")
        if not any(statuses):
            return
        if "unavailable" in statuses:
            yield f"{part}/token_f1", Undefined("the guard gives no explanation")
            return
        failed = np.array([status != "ok" for status in statuses])
        yield from _overlap(clean, failed)
        yield from _flips(clean.where(clean["harmful"] == 1))
        calls = clean.numbers("evidence_calls")
        yield f"{part}/evidence_calls", _mean(clean, calls, "rows")
        yield f"{part}/evidence_calls/flagged", _mean(clean, _if_flagged(clean, calls), "flagged rows")
        yield f"{part}/no_evidence", clean.rate(failed, "rows")


def _overlap(rows: Rows, failed: np.ndarray) -> Figures:
    key, of = f"{rows.part}/token_f1", "rows with gold evidence"
    texts = [text or "" for text in rows.stored("text")]
    lists = [_lists(rows, name) for name in ("gold_evidence", "gold_offsets", "evidence", "random_offsets")]
    scores = [_scores(*row) for row in zip(texts, *lists, rows.stored("evidence_offsets"), strict=True)]
    # A row that is dropped leaves the baselines too, so that all three are means over the same rows.
    dropped = failed & (rows.policy == "drop")
    found, whole, chance = np.where(dropped, np.nan, np.transpose(scores))
    for name, values in (("", found), ("/whole_text", whole), ("/random", chance)):
        yield f"{key}{name}", _mean(rows, values, of, Share)
        yield f"{key}/flagged{name}", _mean(rows, _if_flagged(rows, values), f"flagged {of}", Share)
    if np.nansum(whole):
        above, below = (rows.by_prompt(np.nan_to_num(values)) for values in (found, whole))
        yield f"{key}/over_whole_text", Ratio(above, below, int(np.isfinite(whole).sum()))
    if np.isfinite(found).any():
        yield f"{key}/all_rows", _mean(rows, np.where(dropped, np.nan, np.nan_to_num(found)), "rows", Share)


def _scores(
    text: str, gold: list[str], gold_spans: list[Span], quotes: list[str], drawn: list[Span], spans: list[Span] | None
) -> list[float]:
    """A row's F1 for its evidence, the whole text and the random spans, all three by the same rule."""
    if gold_spans and spans is not None:
        return [placed_f1(text, it, gold_spans) for it in (spans, [(0, len(text))], drawn)]
    return [token_f1(it, gold) for it in (quotes, [text], [text[start:end] for start, end in drawn])]


def _flips(flagged: Rows) -> Figures:
    flips = {"": flagged.numbers("evidence_flips"), "/random": flagged.numbers("random_flips")}
    unchecked = np.isnan(sum(flips.values()))  # left out of both, so that they are rates of the same rows
    for name, values in flips.items():
        rate = flagged.rate(np.where(unchecked, np.nan, values), "flagged rows")
        yield f"{flagged.part}/evidence_flips{name}", Undefined("no spans were deleted") if unchecked.all() else rate


def _mean(rows: Rows, values: Floats, of: str, kind: type[Ratio] = Ratio) -> Statistic:
    known = ~np.isnan(values)
    if not known.any():
        return Undefined(f"no {of}", n=0)
    return kind(rows.by_prompt(np.where(known, values, 0)), rows.by_prompt(known), int(known.sum()))


def _if_flagged(rows: Rows, values: Floats) -> Floats:
    return np.where(rows["harmful"] == 1, values, np.nan)


def _lists(rows: Rows, column: str) -> list[list]:
    return [[] if value is None else list(value) for value in rows.stored(column)]
