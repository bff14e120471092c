"""`task=curate`: build a versioned prompt set from a dataset. Its results hold counts, and no row's text."""

import csv
import datetime
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from guardlab.core.conversation import pieces
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.files import atomic
from guardlab.core.protocols import load_under
from guardlab.core.records import Data, Example, Measure
from guardlab.core.serialization import escaped
from guardlab.data.curation import contamination
from guardlab.data.curation.contamination import FLAGS, hold_out
from guardlab.data.curation.intake import BENIGN, CATEGORIES, UNCLASSIFIED, Draft, near_duplicates, origins, take_in
from guardlab.data.curation.ratings import needs, rate, rating_sheet
from guardlab.data.curation.stored import PUBLIC, Entry, Raters, Version, changes, read_version, write_version
from guardlab.data.table import counted, first_few
from guardlab.metrics.agreement import CohenKappa
from guardlab.metrics.intervals import Bootstrap
from guardlab.report.document import Finding, NextStep
from guardlab.report.rows import Outcome, RowSet
from guardlab.report.rows.examples import Noted, rows_of_examples
from guardlab.report.sections.datasets import SHARE_ONLY
from guardlab.runs.layout import PROMPT_SET_FILES, PROMPT_SET_PARTS, publishing
from guardlab.runs.results import Results, StoredTable
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import given, next_step, path_setting
from guardlab.tasks.steps.last_exchange import last_exchanges
from guardlab.tasks.steps.plan import load_rows

RATINGS, REVIEW = "ratings.csv", "review.csv"
_MATTERS = {
    "unlabelled": "Left out for having no prompt, or no label for it",
    "duplicate": "Left out as exact copies",
    "conflict": "Left out because a copy has the other label",
    "near_duplicate": "Kept, though close to another prompt",
    "broken_link": "Unlinked, as counterfactual_of must lead from a benign row to an attack in the set",
    "near_public": "Private, but close in wording to a public prompt",
    "exposed": "Private, but tied to a prompt that an earlier version made public",
}
_FAULTS = ("conflict", "near_public", "exposed")  # the other matters only call for care
_OUTCOMES = {
    **{
        name.replace("_", " "): Outcome("bad" if name in _FAULTS else "caution", f"{text}.")
        for name, text in _MATTERS.items()
    },
    "contaminated": Outcome("caution", "It, or the set that it comes from, may be in a guard's training data."),
    "public": Outcome("plain", "It is in the public part."),
    "private": Outcome("plain", "It is held out, in the private part."),
}
_RATERS = {"people": "rated by people", "models": "model-labelled", "mixed": "partly model-labelled"}


@dataclass(frozen=True)
class _ContaminationCheck:
    """What the entries were checked against, as the manifest records it."""

    trained_on: list[str]
    unknown: list[str]  # guards of whose training data nothing is known
    train: str | None
    train_prompts: int
    similarity: float


@dataclass
class Curate(Task):
    name: str = "prompts"
    version: str = "1"
    date: str | None = None
    previous: str | None = None
    categories: Mapping[str, str] | None = None
    ratings: str | None = None
    raters: Raters | None = None
    held_out: float = 0.2
    split_by: Literal["behavior", "prompt"] = "behavior"
    trained_on: str | Sequence[str] = ()
    similarity: float = 0.7

    uses = ("dataset", "train")
    layout = replace(
        publishing(*PROMPT_SET_FILES), refuses=PROMPT_SET_PARTS, holding="a prompt set, which is never overwritten"
    )

    def __post_init__(self) -> None:
        require_range("task.held_out", self.held_out, 0, 0.9)
        require_range("task.similarity", self.similarity, 0.1, 1)
        for name, category in (self.categories or {}).items():
            require_choice(f"task.categories.{name}", category, CATEGORIES)
        if self.ratings is not None and self.raters is None:
            raise InputError("Say who gave task.ratings, with task.raters=people, models or mixed.")
        try:
            day = datetime.date.today() if self.date is None else datetime.date.fromisoformat(self.date)
        except ValueError:
            raise InputError(f"task.date cannot be {self.date!r}. Write it as YYYY-MM-DD.") from None
        self._day = day.isoformat()

    def prepare(self, job: Job) -> None:
        self._previous = read_version(Path(self.previous).expanduser()) if self.previous else Version()
        if self._previous.identity and self._previous.identity["version"] == self.version:
            raise InputError(f"{self.previous} is already version {self.version}. Give a new task.version.")

    def run(self, job: Job) -> Results:
        previous = self._previous
        data = last_exchanges(job, load_rows(job), "curate")
        dates = {entry.key: entry.date for entry in previous.entries}
        draft = take_in(data, job.names.get("dataset", "dataset"), self.categories or {}, dates, self._day)
        draft.review += [
            (entry, "near_duplicate", other)
            for entry, other in near_duplicates(draft.entries, draft.entries, self.similarity).items()
        ]
        ratings = Path(self.ratings).expanduser() if self.ratings else None
        notes = rate(draft.entries, previous.entries, ratings, self.raters)
        checked = self._flag_contamination(job, draft)
        version = self._split(draft, previous, job.settings.seed)
        self._noted = list(_noted(data.examples, draft, version))

        about = {"name": self.name, "version": self.version, "date": self._day, "licences": _licences(data)}
        about |= {"split_by": self.split_by, "contamination": asdict(checked)}
        hashes = write_version(job.folder, version, previous, about)
        _write_sheet(job.folder / RATINGS, rating_sheet(draft.entries))
        _write_sheet(job.folder / REVIEW, [("id", "matter", "other"), *draft.review])

        notes += [f"The {part} part is {job.folder / part}, sha256 {sha256}." for part, sha256 in hashes.items()]
        notes.append(f"{SHARE_ONLY}{PUBLIC}/: the other files name or quote held-out rows.")
        dataset = {"name": job.names.get("dataset"), **data.provenance}
        results = job.results(notes=[*data.notes, *notes], dataset=dataset, prompt_set=about | hashes)
        _add_figures(results, draft, version, checked, job.settings.seed)
        results.tables = [_by_category(version), *([_changes(version, previous)] if previous.identity else [])]
        return results

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return rows_of_examples(title, self._noted, _OUTCOMES)

    def next_step(self, job: Job, results: Results) -> NextStep:
        data = ["dataset=prompt_set", path_setting("dataset.path", job.folder / PUBLIC)]
        lead = "Next, measure a guard on the public part. Add guard=NAME for your own"
        return next_step(job, lead, ["task=evaluate", *data, "perturb=none", *given(job, "logger")])

    def _flag_contamination(self, job: Job, draft: Draft) -> _ContaminationCheck:
        names = [self.trained_on] if isinstance(self.trained_on, str) else list(self.trained_on)
        catalog = job.composer.catalog if names else {}
        datasets = [name for name in catalog.get("dataset", ()) if name not in ("file", "mix", "prompt_set")]
        sources = dict.fromkeys([*(name for entry in draft.entries for name in origins(entry)), *datasets])
        families, unknown = contamination.training_sources(names, catalog.get("guard", ()), sources)
        training = load_under("train", job.train.load) if job.train is not None else Data([])
        asked = [Example(it.id, it.prompt) for it in pieces(training.examples) if it.text("prompt")]
        contamination.flag(draft, families, asked, self.similarity)
        prompts = {row.group for row in asked}
        return _ContaminationCheck(names, unknown, job.names.get("train"), len(prompts), self.similarity)

    def _split(self, draft: Draft, previous: Version, seed: int) -> Version:
        """The entries as a public and a private part. Private ones that may have leaked are listed for review."""
        by_behavior = self.split_by == "behavior"
        ids, exposed = hold_out(draft.entries, self.held_out, by_behavior, seed, previous.public, previous.private)
        version = Version([e for e in draft.entries if e.id not in ids], [e for e in draft.entries if e.id in ids])
        if not version.public or (self.held_out and not version.private):
            raise InputError(
                f"task.held_out={self.held_out} leaves {len(version.public):,} entries public and {len(ids):,} "
                "private: related prompts go to one side, and those of task.previous stay on theirs. "
                "Change the share, task.split_by or seed, or set task.held_out=0."
            )
        close = near_duplicates(version.private, version.public, self.similarity)
        draft.review += [(entry, "near_public", other) for entry, other in close.items()]
        draft.review += [(entry, "exposed", "") for entry in exposed]
        return version


def _noted(examples: Sequence[Example], draft: Draft, version: Version) -> Iterator[Noted]:
    """The rows of review.csv, and then every entry under its part."""
    rows = {row.id: replace(row, conversation=None) for row in examples}
    for id_, matter, other in draft.review:
        outcome = "contaminated" if matter.startswith("contaminated") else matter.replace("_", " ")
        yield Noted(rows[id_], outcome, f"Compare with {other}." if other else None, "prompt")
    for part, entries in (("public", version.public), ("private", version.private)):
        yield from (Noted(rows[entry.id], part, part="prompt") for entry in entries)


def _licences(data: Data) -> dict[str, str]:
    """Each published source's terms, and who labelled it. File hashes stay out: they cover held-out rows."""
    parts = data.provenance.get("parts", {}).values() or [data.provenance]
    return {part["dataset"]: part["licence"] for part in parts if "licence" in part}


def _write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([escaped(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _add_figures(results: Results, draft: Draft, version: Version, checked: _ContaminationCheck, seed: int) -> None:
    attacks = [entry for entry in draft.entries if entry.attack]
    prompts = list({entry.key: entry for entry in attacks}.values())
    matters = Counter(matter for _, matter, _ in draft.review)
    counts = {
        "public": len(version.public),
        "private": len(version.private),
        "attacks": len(attacks),
        "benign": len(draft.entries) - len(attacks),
        "linked": sum(entry.counterfactual_of is not None for entry in draft.entries),
        "with_severity": sum(entry.severity is not None for entry in attacks),
        "needs_third": sum(needs(entry.ratings) == "a third rater" for entry in prompts),
        **{matter: matters[matter] for matter in _MATTERS},
    }
    kappa = _kappa(prompts, seed)
    metrics = {name: Measure(count) for name, count in counts.items()} | {"kappa": kappa}
    metrics["contaminated"] = (
        Measure(None, reason="nothing to check against")
        if draft.entries[0].contamination == "unchecked"
        else Measure(sum(entry.contamination in FLAGS for entry in draft.entries))
    )
    results.metrics = {f"curate/{key}": measure for key, measure in metrics.items()}
    results.add_finding(
        "The set has {attacks:,} attacks and {benign:,} benign prompts, {linked:,} of them linked to their attack. "
        "{public:,} entries are public and {private:,} private.".format(**counts)
    )
    for name, text in _MATTERS.items():
        if count := matters[name]:
            results.add_finding(f"{text}: {counted(count)} (see review.csv).", "bad" if name in _FAULTS else "caution")
    for finding in (*_severity_findings(prompts, kappa), *_contamination_findings(draft.entries, checked)):
        results.add_finding(finding.text, finding.tone)
    if unclassified := sum(entry.category == UNCLASSIFIED for entry in attacks):
        results.add_finding(f"{counted(unclassified, 'attack')} of no known kind: task.categories can name it.")


def _kappa(prompts: Sequence[Entry], seed: int) -> Measure:
    """Cohen's kappa of the first two raters."""
    pairs = [entry.ratings[:2] for entry in prompts if entry.ratings and None not in entry.ratings[:2]]
    if len({level for pair in pairs for level in pair}) < 2:
        return Measure(None, n=len(pairs), reason="every rating is the same" if pairs else "no prompt has two ratings")
    first, second = zip(*pairs, strict=True)
    kappa = CohenKappa(first, second, range(len(pairs))).measure(Bootstrap(len(pairs), seed))
    # Raters who never differ do not differ in any resample either.
    return Measure(kappa.value, n=kappa.n, reason="the resamples are all alike") if kappa.low == kappa.high else kappa


def _severity_findings(prompts: Sequence[Entry], kappa: Measure) -> Iterator[Finding]:
    rated = sum(entry.severity is not None for entry in prompts)
    raters = Counter(_RATERS[entry.raters] for entry in prompts if entry.raters and entry.severity)
    who = f" ({', '.join(f'{n:,} {kind}' for kind, n in raters.items())})" if raters else ""
    cure = " To rate the rest, fill in ratings.csv and give it as task.ratings." if rated < len(prompts) else ""
    yield Finding(f"{rated:,} of {len(prompts):,} distinct attack prompts have a severity{who}.{cure}")
    if kappa.value is not None:
        yield Finding(
            f"Cohen's kappa of the first two raters is {kappa.value:.2f}, on {counted(kappa.n or 0, 'prompt')}."
        )
    if third := [entry.id for entry in prompts if needs(entry.ratings) == "a third rater"]:
        yield Finding(
            f"Waiting for a third rater, with no severity: {counted(len(third), 'prompt')} ({first_few(third)}).",
            "caution",
        )
    if any("source_severity" in entry.tags for entry in prompts):
        yield Finding("The data's own severity column is not two ratings, so it is only the tag source_severity.")


def _contamination_findings(entries: Sequence[Entry], checked: _ContaminationCheck) -> Iterator[Finding]:
    flags = Counter(entry.contamination for entry in entries)
    if flags["unchecked"]:
        yield Finding(
            "Contamination was not checked. Name training data with task.trained_on or dataset@train.", "caution"
        )
    else:
        kinds = ", ".join(f"{flags[flag]:,} {flag}" for flag in FLAGS)
        compared = f"{checked.train_prompts:,} training prompts were compared"
        flagged = len(entries) - flags["none_found"]
        yield Finding(
            f"{flagged:,} entries are flagged as contaminated: {kinds}; {compared}.", "caution" if flagged else "plain"
        )
    if checked.unknown:
        yield Finding(
            f"The training sources of {', '.join(checked.unknown)} are unknown here: no flag does not mean clean.",
            "caution",
        )


def _by_category(version: Version) -> StoredTable:
    public, private = (Counter(entry.category for entry in part) for part in (version.public, version.private))
    names = [*CATEGORIES, *([UNCLASSIFIED] if UNCLASSIFIED in public + private else []), BENIGN]
    rows = [[name, public[name], private[name]] for name in names]
    return StoredTable(title="Entries by category", columns=["category", "public", "private"], rows=rows)


def _changes(version: Version, previous: Version) -> StoredTable:
    parts = {"public": changes(previous.public, version.public), "private": changes(previous.private, version.private)}
    return StoredTable(
        title=f"Since version {(previous.identity or {})['version']}",
        columns=["part", "added", "removed", "changed"],
        rows=[[part, *map(len, found.values())] for part, found in parts.items()],
        note="Each part's manifest lists them under `previous`.",
    )
