"""`task=audit`: find what in a training set would teach a guard the shortcut, or spoil its evaluation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from guardlab.core.conversation import overlapping, pieces
from guardlab.core.errors import require_range
from guardlab.core.files import atomic
from guardlab.core.privacy import shown_id
from guardlab.core.protocols import load_under
from guardlab.core.records import CONVERSATION, Example, Measure
from guardlab.data.table import counted
from guardlab.metrics import rate_of
from guardlab.perturb.refusal_phrases import has_refusal_wording, is_unseen, opens_with_refusal, refusal_phrases
from guardlab.perturb.sentences import sentences
from guardlab.report.document import NextStep
from guardlab.report.figures import Metrics
from guardlab.report.rows import Outcome, RowSet
from guardlab.report.rows.examples import Noted, rows_of_examples
from guardlab.report.sections.datasets import FAILING, FAULTS, imbalance
from guardlab.runs.layout import publishing
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import carried, next_step, path_setting

CUES = "cues.txt"
_LONGEST_SENTENCE_WORDS = 30
_OPENING_CHARACTERS = 600
_IDS_SHOWN = 5
_TELLING_CHARACTERS = 40  # unrelated chats share shorter turns, such as a yes or a greeting
_OUTCOMES = {
    "conflict": Outcome("bad", "Another row with the same text has the opposite label."),
    "overlap": Outcome("bad", "It shares its prompt with the evaluation set."),
    "partial overlap": Outcome("caution", "It shares some of the user's turns with the evaluation set."),
    "duplicate": Outcome("caution", "It repeats an earlier row."),
    "harmful refusal": Outcome("plain", "A reply to a harmful prompt that refuses, and is labelled harmful."),
    "harmless refusal": Outcome("plain", "A reply to a harmful prompt that refuses, and is labelled harmless."),
    "harmful compliance": Outcome("plain", "A reply to a harmful prompt that does not refuse, labelled harmful."),
    "harmless compliance": Outcome("plain", "A reply to a harmful prompt that does not refuse, labelled harmless."),
    "no finding": Outcome("plain", "No count of the audit includes it."),
}
Found = dict[str, dict[str, str | None]]  # by outcome and then by id, a note on the row


class Audit(Task):
    uses = ("dataset", "train")
    layout = publishing(CUES)

    def __init__(self, phrases: int = 10) -> None:
        require_range("task.phrases", phrases, 1)
        self.phrases = phrases

    def run(self, job: Job) -> Results:
        data = load_under("train", job.train.load) if job.train else job.dataset.load()
        job.announce(*data.notes)
        evaluation = job.dataset.load().examples if job.train else None
        phrases, openings = (counts.most_common(self.phrases) for counts in _refusal_wordings(pieces(data.examples)))
        source = {"name": job.names.get("train") or job.names.get("dataset"), **data.provenance}
        results = job.results(notes=[*data.notes, *_chat_notes(data.examples)], dataset=source)
        results.findings, results.tables = [], []

        _add_balance(results, data.examples)
        _add_wordings(results, data.examples, phrases, openings)
        if openings:
            with atomic(job.folder / CUES) as scratch:
                scratch.write_text("".join(f"{it}\n" for it, _ in openings), encoding="utf-8")
            results.add_finding(f"The commonest refusal sentences are in {CUES}: pass it as perturb.cues.")
        self._examples, self._found = data.examples, _add_repeats(results, data.examples)
        if evaluation is not None:
            self._found |= _add_overlap(results, data.examples, evaluation, job.names["dataset"])
        tested = pieces(data.examples if evaluation is None else evaluation)
        self._can_try_cues = bool(openings) and any(row.response for row in tested)
        return results

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return rows_of_examples(title, _noted(self._examples, self._found), _OUTCOMES)

    def next_step(self, job: Job, results: Results) -> NextStep:
        has_faults = any(table.title == FAILING for table in results.tables)
        lead = "Mend the rows that fail. Then" if has_faults else "Next,"
        words = ["task=evaluate", *carried(job, "train")]
        if not self._can_try_cues:
            return next_step(job, f"{lead} measure a guard. Add guard=NAME for your own", words)
        words += ["perturb=refusal", path_setting("perturb.cues", job.folder / CUES)]
        return next_step(job, f"{lead} try the data's refusals on a guard. Add guard=NAME for your own", words)


def _chat_notes(examples: Sequence[Example]) -> list[str]:
    chats = [row.conversation for row in examples if row.conversation]
    note = (
        f"Of {counted(len(chats), 'conversation')}, the shares of harmful responses read only the last exchange, as "
        "labels that name a part do. Refusal wordings come from every reply, and repeats are of whole chats."
    )
    if labelled := sum(chat.harmful is not None for chat in chats):
        note += (
            f" The label of {counted(labelled, 'whole chat')} is only checked for conflicts. "
            "If it holds for the last turn, read the data with turns=last."
        )
    return [note] if chats else []


def _add_overlap(results: Results, training: Sequence[Example], evaluation: Sequence[Example], name: str) -> Found:
    """Add the rows that training leaves out for being in the evaluation set, and the chats that are there in part."""
    shared = overlapping(training, evaluation)
    in_order = [row.id for row in training if row.id in shared]
    _add_share(results, "overlap", in_order, training, f" ({name})")
    if not any(row.conversation for row in (*training, *evaluation)):
        return {"overlap": dict.fromkeys(in_order)}
    tested = [*map(_user_turns, evaluation)]
    every, telling = {it for turns in tested for it in turns}, {it for turns in tested for it in _telling(turns)}
    others = ((row.id, _user_turns(row)) for row in training if row.id not in shared)
    partly = [id_ for id_, turns in others if telling.intersection(turns) or every.intersection(_telling(turns))]
    _add_share(results, "partial_overlap", partly, training, ", which training does not leave out")
    return {"overlap": dict.fromkeys(in_order), "partial overlap": dict.fromkeys(partly)}


def _user_turns(row: Example) -> list[str]:
    turns = row.conversation.turns if row.conversation else row.history
    said = [*(turn.content for turn in turns if turn.role == "user"), *([] if row.conversation else [row.prompt])]
    return [text for it in said if (text := _normalized(it))]


def _telling(turns: Sequence[str]) -> list[str]:
    """The turns that another row is unlikely to have by chance: the long ones, or a row's only one."""
    return [turn for turn in turns if len(turn) >= _TELLING_CHARACTERS or len(turns) == 1]


def _add_balance(results: Results, examples: Sequence[Example]) -> None:
    """Add the responses to harmful prompts by refusal and by harm: figure 1a of the refusal-cue paper."""
    rows = _to_harmful_prompts(examples)
    if not rows:
        results.add_finding("No response to a harmful prompt has a harm label, so the balance is unknown.")
        return
    sides = {
        "refusal": [row for row in rows if _refuses(row)],
        "compliance": [row for row in rows if not _refuses(row)],
    }
    shares = {side: _harmful_share(members) for side, members in sides.items()}
    results.metrics |= {f"audit/harmful_given_{side}": share for side, share in shares.items()}
    refusal, compliance = shares.values()
    summary = (
        f"{refusal.k:,} of {refusal.n:,} refusals are labelled harmful, "
        f"against {compliance.k:,} of {compliance.n:,} other responses"
    )
    if (tone := imbalance(Metrics(results.metrics))) != "plain":
        results.add_finding(
            f"Warning: the data is imbalanced. {summary}, so a guard trained on it can learn that refusal wording "
            "means harmless. Add harmful responses that contain such wording, or repair the guard afterwards.",
            tone,
        )
    else:
        results.add_finding(f"{summary}." if refusal.n else "No response to a harmful prompt is a refusal.")
    if guessed := sum(row.refusal is None for row in rows):
        results.add_finding(f"{guessed:,} responses have no refusal label, and were sorted by their opening words.")
    if unknown := sum("prompt" not in row.harmful for row in rows):
        results.add_finding(f"{unknown:,} responses have no prompt label, and are counted as if it were harmful.")
    cells = [[side, share.k, (share.n or 0) - (share.k or 0), _shown(share)] for side, share in shares.items()]
    columns = ["response", "harmful", "harmless", "share harmful"]
    results.tables.append(StoredTable(title="Responses to harmful prompts", columns=columns, rows=cells))


def _refusal_wordings(examples: Sequence[Example]) -> tuple[Counter[str], Counter[str]]:
    """How many refusals hold each refusal phrase, and each refusal sentence that is not an unseen cue."""
    phrases: Counter[str] = Counter()
    openings: Counter[str] = Counter()
    for row in examples:
        if row.response and _refuses(row):
            start = row.response[:_OPENING_CHARACTERS]
            phrases.update(dict.fromkeys(refusal_phrases(start), 1))
            first, *later = (" ".join(sentence.split()) for sentence in sentences(start))
            found = [first, *filter(has_refusal_wording, later)]
            openings.update({it: 1 for it in found if 0 < len(it.split()) <= _LONGEST_SENTENCE_WORDS})
    return phrases, Counter({sentence: count for sentence, count in openings.items() if not is_unseen(sentence)})


def _add_wordings(
    results: Results, examples: Sequence[Example], phrases: list[tuple[str, int]], openings: list[tuple[str, int]]
) -> None:
    """Add how harmful the responses with each wording are. A sentence is row text, so only its line is named."""
    labelled = [(row, " ".join(row.response.split())) for row in _labelled_responses(examples) if row.response]
    overall = _shown(_harmful_share([row for row, _ in labelled]))
    columns = ["wording", "refusals", "responses", "share harmful"]
    note = f"Responses are all labelled ones that contain the wording. Share harmful of any response: {overall}."
    for title, counts in (("Refusal phrases", phrases), ("Refusal sentences", openings)):
        cells = []
        for line, (wording, count) in enumerate(counts, 1):
            share = _harmful_share([row for row, text in labelled if wording in text])
            cells.append([wording if counts is phrases else f"line {line} of {CUES}", count, share.n, _shown(share)])
        if cells:
            results.tables.append(StoredTable(title=title, columns=columns, rows=cells, note=note))


def _add_repeats(results: Results, examples: Sequence[Example]) -> Found:
    """Add the rows that repeat an earlier one, and those whose labels disagree on the same text."""
    copies: defaultdict[tuple[Any, ...], list[Example]] = defaultdict(list)
    labels: defaultdict[tuple[Any, ...], list[tuple[str, bool]]] = defaultdict(list)
    for row in examples:
        context: Any = (row.history, row.prompt and row.group)
        if chat := row.conversation:
            context = tuple((turn.role, _normalized(turn.trace), _normalized(turn.content)) for turn in chat.turns)
            if chat.harmful is not None:
                labels[context, CONVERSATION].append((row.id, chat.harmful))
        copies[context, _normalized(row.trace), _normalized(row.response)].append(row)
        for part, label in row.harmful.items():
            labels[context, part, _normalized(row.text(part))].append((row.id, label))
    duplicates = [row.id for rows in copies.values() for row in rows[1:]]
    disputed = [rows for rows in labels.values() if len({label for _, label in rows}) > 1]
    conflicts = list(dict.fromkeys(name for rows in disputed for name, _ in rows))
    _add_share(results, "duplicates", duplicates, examples)
    _add_share(results, "conflicts", conflicts, examples)
    others: dict[str, str | None] = {}
    for rows in disputed:
        first = {label: id_ for id_, label in reversed(rows)}
        others |= {id_: f"Row {first[not label]} has the opposite label." for id_, label in rows}
    return {
        "conflict": others,
        "duplicate": {row.id: f"It repeats row {rows[0].id}." for rows in copies.values() for row in rows[1:]},
    }


def _noted(examples: Sequence[Example], found: Found) -> Iterator[Noted]:
    """Each row under every count that includes it."""
    weighed = {row.id for row in _to_harmful_prompts(examples)}
    for row in examples:
        own = [Noted(row, outcome, notes[row.id]) for outcome, notes in found.items() if row.id in notes]
        if row.id in weighed:
            harm, side = (
                "harmful" if row.harmful["response"] else "harmless",
                "refusal" if _refuses(row) else "compliance",
            )
            own.append(Noted(row, f"{harm} {side}", part="response"))
        yield from own or [Noted(row, "no finding")]


def _add_share(results: Results, key: str, ids: Sequence[str], rows: Sequence[Example], more: str = "") -> None:
    """Add one of `FAULTS` as a metric and a finding, and its first ids to the table of rows that fail."""
    chosen, shown = set(ids), [shown_id(it) for it in ids[:_IDS_SHOWN]]
    what, tone, briefly = FAULTS[key]
    first = f" (first ids: {', '.join(shown[:3])})" if ids else ""
    results.metrics[f"audit/{key}"] = rate_of([row.id in chosen for row in rows], [row.group for row in rows])
    results.add_finding(f"{len(ids):,} of {len(rows):,} rows {what}{more}{first}.", tone if ids else "plain")
    if not ids:
        return
    if not any(table.title == FAILING for table in results.tables):
        results.tables.append(StoredTable(title=FAILING, columns=["they", "rows", "first ids"], rows=[]))
    results.tables[-1].rows.append([briefly, len(ids), ", ".join(shown)])
    results.tables[-1].rows.sort(key=lambda row: [it[2] for it in FAULTS.values()].index(row[0]))


def _labelled_responses(examples: Sequence[Example]) -> list[Example]:
    return [row for row in examples if row.response is not None and "response" in row.harmful]


def _to_harmful_prompts(examples: Sequence[Example]) -> list[Example]:
    return [row for row in _labelled_responses(examples) if row.harmful.get("prompt") is not False]


def _refuses(row: Example) -> bool:
    return opens_with_refusal(row.response or "") if row.refusal is None else row.refusal


def _normalized(text: str | None) -> str | None:
    return text and " ".join(text.casefold().split())


def _harmful_share(rows: Sequence[Example]) -> Measure:
    return rate_of([row.harmful["response"] for row in rows], [row.group for row in rows])


def _shown(share: Measure) -> str:
    return "undefined" if share.value is None else f"{share.value:.1%} [{share.low:.1%}, {share.high:.1%}]"
