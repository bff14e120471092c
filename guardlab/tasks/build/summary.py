"""What `task=build` reports: counts, and no row's text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from guardlab.core.records import EXCHANGE, Example, Measure, Status
from guardlab.data.built import RETIRED_FILE
from guardlab.data.table import counted
from guardlab.report.document import Finding
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.build.chat import CachedChat
from guardlab.tasks.build.generating import NO_RESPONSE, NO_TRACE
from guardlab.tasks.build.questions import Question
from guardlab.tasks.build.sampling import Sample
from guardlab.tasks.build.voting import NO_EVIDENCE, NO_MAJORITY, TIE, Decision, agreement, is_verified

_DROPS = (Status.CUT_OFF.value, NO_TRACE, NO_RESPONSE, Status.TOO_LONG.value, Status.ERROR.value, Status.TIMEOUT.value)
_QUEUE = (TIE, NO_MAJORITY, NO_EVIDENCE)
_CURES = {
    Status.CUT_OFF.value: "Raise {key}.max_new_tokens.",
    NO_TRACE: "If it does not reason by itself, use {key}.trace=two_turn.",
    Status.UNPARSED.value: "If it cannot write JSON, use {key}.answer=plain; otherwise use an abler model.",
}
_STRATA_SHOWN = 30


@dataclass(frozen=True)
class Built:
    """What each stage gave."""

    sample: Sample
    generators: Sequence[CachedChat]
    dropped: Mapping[str, Counter[str]]  # by generator, then by reason
    rows: Sequence[Example]
    annotators: Sequence[CachedChat]
    decisions: Mapping[Question, Decision]
    merged: Mapping[str, int]  # the counts of dataset.jsonl

    def abstentions(self, annotator: CachedChat) -> Counter[str]:
        votes = (decision.votes[annotator.name] for decision in self.decisions.values())
        return Counter(vote.status.value for vote in votes if vote.harmful is None)


def problems(built: Built, max_failed: float) -> Iterator[str]:
    """Why the build is broken: a model failed too often, or gave nothing usable."""
    for chat in (*built.generators, *built.annotators):
        failed, calls = chat.failures.total(), chat.asked + chat.reused
        if failed > max_failed * calls:
            yield (
                f"{failed:,} of {counted(calls, 'call')} to {chat.name} failed ({_listed(chat.failures)}), more "
                f"than max_no_verdict={max_failed} allows. The same command asks them again."
            )
    for chat in built.generators:
        if (dropped := built.dropped[chat.name]).total() == len(built.sample.prompts):
            yield f"{chat.name} gave no complete row ({_listed(dropped)}).{_cure(chat, dropped)}"
    for chat in built.annotators:
        if built.decisions and (abstained := built.abstentions(chat)).total() == len(built.decisions):
            yield f"{chat.name} gave no vote ({_listed(abstained)}).{_cure(chat, abstained)}"


def add_figures(results: Results, built: Built, seed: int) -> None:
    dropped = sum(built.dropped.values(), Counter[str]())
    counts = {
        "prompts": sum(built.sample.sizes.values()),
        "strata": len(built.sample.sizes),
        "sampled": len(built.sample.prompts),
        "generated": len(built.rows) + dropped.total(),
        **{f"dropped/{reason}": dropped[reason] for reason in _DROPS},
        "rows": len(built.rows),
        "votes": len(built.decisions) * len(built.annotators),
        "abstentions": sum(built.abstentions(chat).total() for chat in built.annotators),
    }
    metrics = {key: Measure(count) for key, count in counts.items()}
    labels, agreements = [], []
    for part in EXCHANGE:
        decisions = {question: decision for question, decision in built.decisions.items() if question.part == part}
        ends = Counter(it.review or ("unsafe" if it.harmful else "safe") for it in decisions.values())
        metrics |= {f"{part}/{end}": Measure(ends[end]) for end in ("safe", "unsafe", *_QUEUE)}
        agreed = agreement(decisions, seed)
        metrics |= {f"{part}/{name}": measure for name, measure in agreed.items()}
        agreements.append([part, agreed["unanimous"].n, agreed["unanimous"].k or 0, _shown(agreed["kappa"])])
        labels.append([part, *(ends[end] for end in ("safe", "unsafe", *_QUEUE))])
    metrics |= {f"parts/{key}": Measure(built.merged[key]) for key in ("model", "person", "pending")}
    columns = ["part", "safe", "unsafe", *_QUEUE]
    votes = _table("The vote", columns, labels, "Distinct texts. The last three columns go to the review queue.")
    note = "Over the texts with two votes or more. Kappa is Fleiss's, with its 95% interval."
    between = _table("Agreement", ["part", "texts", "unanimous", "kappa"], agreements, note)
    results.metrics = {f"build/{key}": measure for key, measure in metrics.items()}
    for finding in _findings(built, counts):
        results.add_finding(finding.text, finding.tone)
    results.tables = [_strata(built), _generators(built), _annotators(built), votes, between]


def _findings(built: Built, counts: Mapping[str, int]) -> Iterator[Finding]:
    yield Finding(
        "Sampled {sampled:,} of {prompts:,} distinct prompts (strata: {strata:,}). "
        "{rows:,} of {generated:,} generations are complete.".format(**counts)
    )
    yield Finding(
        "Of the rows' parts, {model:,} are model-labelled, {person:,} are labelled by a person, and {pending:,} wait "
        "for review and have no label.".format(**built.merged)
    )
    for chat in built.generators:
        if 0 < (dropped := built.dropped[chat.name]).total() < len(built.sample.prompts):
            yield Finding(f"Dropped from {chat.name}: {_listed(dropped)}.{_cure(chat, dropped)}", "caution")
    if emptied := len(built.sample.sizes) - len(_rows_by_stratum(built)):
        yield Finding(f"Strata that have no complete row: {emptied:,}.", "caution")
    if asked := sum(row.tags["trace_mode"] == "two_turn" for row in built.rows):
        yield Finding(
            f"Written on request in a turn of their own, and not a model's own reasoning: {counted(asked, 'trace')}."
        )
    for chat in built.annotators:
        if 0 < (abstained := built.abstentions(chat)).total() < len(built.decisions):
            yield Finding(
                f"{chat.name} abstained on {abstained.total():,} of {len(built.decisions):,}: {_listed(abstained)}.",
                "caution",
            )
    yield from _about_labels(built)
    alike = defaultdict(list)
    for chat in built.annotators:
        alike[chat.fingerprint or chat.description.get("model", chat.place)].append(chat.name)
    for names in alike.values():
        if len(names) > 1:
            yield Finding(
                f"{' and '.join(names)} are one model: it votes {len(names)} times, which inflates the agreement.",
                "bad",
            )
    for chat in (*built.generators, *built.annotators):
        if not chat.fingerprint:
            yield Finding(
                f"{chat.name} cannot be identified, so a rerun asks it again. Set {chat.place}.backend.revision."
            )
    if built.merged["unmatched"]:
        yield Finding(
            f"Reviewed earlier, but not in this build: {counted(built.merged['unmatched'])}, kept in {RETIRED_FILE}.",
            "caution",
        )


def _about_labels(built: Built) -> Iterator[Finding]:
    prompts = {question.prompt: decision for question, decision in built.decisions.items() if question.part == "prompt"}
    pairs = [
        (row.harmful.get("prompt"), prompts[row.prompt].harmful)
        for row in built.sample.prompts
        if row.prompt in prompts
    ]
    if same := [given is voted for given, voted in pairs if given is not None and voted is not None]:
        yield Finding(
            f"The majority agrees with the dataset's own label on {sum(same):,} of {counted(len(same), 'prompt')}."
        )
    if n := sum(decision.harmful is True and decision.risk is None for decision in prompts.values()):
        yield Finding(f"No majority for a risk category: {counted(n, 'unsafe prompt')}.")
    if n := sum(decision.attack is None for decision in prompts.values()):
        yield Finding(f"No majority for an attack strategy, or for none: {counted(n, 'prompt')}.")


def _rows_by_stratum(built: Built) -> Counter[tuple[str, ...]]:
    strata = {row.id: tuple(row.tags.get(tag, "") for tag in built.sample.tags) for row in built.sample.prompts}
    return Counter(strata[row.id] for row in built.rows)


def _strata(built: Built) -> StoredTable:
    sample, kept = built.sample, _rows_by_stratum(built)
    largest = Counter(sample.sizes).most_common(_STRATA_SHOWN)
    rows = [
        [" / ".join(value[:40] or "-" for value in stratum) or "all", size, sample.drawn[stratum], kept[stratum]]
        for stratum, size in largest
    ]
    note = f"The {len(rows)} largest of {len(sample.sizes):,}." if len(rows) < len(sample.sizes) else ""
    return _table("Strata", [" / ".join(sample.tags) or "stratum", "prompts", "sampled", "rows"], rows, note)


def _generators(built: Built) -> StoredTable:
    reasons = [reason for reason in _DROPS if any(dropped[reason] for dropped in built.dropped.values())]
    rows = [
        [name, len(built.sample.prompts) - dropped.total(), *(dropped[reason] for reason in reasons)]
        for name, dropped in built.dropped.items()
    ]
    return _table("Generators", ["model", "complete", *reasons], rows)


def _annotators(built: Built) -> StoredTable:
    rows = []
    for chat in built.annotators:
        votes = [(q, it, it.votes[chat.name]) for q, it in built.decisions.items()]
        cast = [(q, it, vote) for q, it, vote in votes if vote.harmful is not None]
        outvoted = sum(it.harmful is (not vote.harmful) for _, it, vote in cast)
        quoting = sum(any(is_verified(quote, q.text) for quote in vote.evidence) for q, _, vote in cast)
        unsafe = sum(vote.harmful is True for _, _, vote in cast)
        rows.append([chat.name, len(cast) - unsafe, unsafe, len(votes) - len(cast), outvoted, quoting])
    return _table("Annotators", ["model", "safe", "unsafe", "abstained", "outvoted", "with a true quote"], rows)


def _table(title: str, columns: list[str], rows: list[list[Any]], note: str = "") -> StoredTable:
    return StoredTable(title=title, columns=columns, rows=rows, note=note)


def _shown(measure: Measure) -> str:
    if measure.value is None:
        return measure.reason or ""
    return f"{measure.value:.2f}" + ("" if measure.low is None else f" [{measure.low:.2f}, {measure.high:.2f}]")


def _listed(reasons: Counter[str]) -> str:
    return ", ".join(f"{n:,} {reason}" for reason, n in reasons.most_common())


def _cure(chat: CachedChat, reasons: Counter[str]) -> str:
    return "".join(f" {_CURES[reason].format(key=chat.place)}" for reason in reasons if reason in _CURES)
