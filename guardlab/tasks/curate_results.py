"""What `task=curate` reports: counts, and no row's text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from guardlab.core.records import Measure
from guardlab.data.curation.contamination import FLAGS
from guardlab.data.curation.intake import Draft
from guardlab.data.curation.ratings import needs
from guardlab.data.curation.stored import Entry
from guardlab.data.curation.taxonomy import BENIGN, CATEGORIES, UNCLASSIFIED
from guardlab.data.curation.versions import Version, changes
from guardlab.data.table import counted, first_few
from guardlab.metrics.intervals import Bootstrap, Floats
from guardlab.metrics.statistics import Statistic
from guardlab.runs.results import as_entries

_MATTERS = {
    "unlabelled": "Left out for having no prompt, or no label for it",
    "duplicate": "Left out as exact copies",
    "conflict": "Left out because a copy has the other label",
    "near_duplicate": "Kept, though close to another prompt",
    "broken_link": "Unlinked, as counterfactual_of must lead from a benign row to an attack in the set",
    "near_public": "Private, but close in wording to a public prompt",
    "exposed": "Private, but tied to a prompt that an earlier version made public",
}
_RATERS = {"people": "rated by people", "models": "model-labelled", "mixed": "partly model-labelled"}


class _Kappa(Statistic):
    """Cohen's, unweighted, from the two levels that each prompt was given."""

    def __init__(self, pairs: Sequence[Sequence[int | None]]) -> None:
        self.prompts = self.n = len(pairs)
        self._kinds, kind = np.unique(np.array(pairs), axis=0, return_inverse=True)
        self._is_kind = np.eye(len(self._kinds))[kind.ravel()]

    def evaluate(self, weights: Floats) -> Floats:
        tallies, draw = np.unique(weights @ self._is_kind, axis=0, return_inverse=True)  # equal draws are scored once
        return np.array([self._of(tally) for tally in tallies])[draw.ravel()]

    def _of(self, tally: Floats) -> float:
        from sklearn.metrics import cohen_kappa_score

        if len(np.unique(self._kinds[tally > 0])) < 2:
            return np.nan
        return float(cohen_kappa_score(*self._kinds.T, sample_weight=tally))


def describe(
    draft: Draft, version: Version, previous: Version, checked: Mapping[str, Any], seed: int
) -> dict[str, Any]:
    """The `metrics`, `findings` and `tables` of results.json."""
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
    findings = [
        "The set has {attacks:,} attacks and {benign:,} benign prompts, {linked:,} of them linked to their attack. "
        "{public:,} entries are public and {private:,} private.".format(**counts),
        *(f"{text}: {counted(matters[name])} (see review.csv)." for name, text in _MATTERS.items() if matters[name]),
        *_severity(prompts, kappa),
        *_contamination(draft.entries, checked),
    ]
    if unclassified := sum(entry.category == UNCLASSIFIED for entry in attacks):
        findings.append(f"{counted(unclassified, 'attack')} of no known kind: task.categories can name it.")
    tables = [_by_category(version), *([_changes(version, previous)] if previous.identity else [])]
    entries = as_entries({f"curate/{key}": measure for key, measure in metrics.items()})
    return {"metrics": entries, "slices": {}, "findings": findings, "tables": tables}


def _kappa(prompts: Sequence[Entry], seed: int) -> Measure:
    pairs = [entry.ratings[:2] for entry in prompts if entry.ratings and None not in entry.ratings[:2]]
    if len({level for pair in pairs for level in pair}) < 2:
        return Measure(None, n=len(pairs), reason="every rating is the same" if pairs else "no prompt has two ratings")
    kappa = _Kappa(pairs).measure(Bootstrap(len(pairs), seed))
    # Raters who never differ do not differ in any resample either.
    return Measure(kappa.value, n=kappa.n, reason="the resamples are all alike") if kappa.low == kappa.high else kappa


def _severity(prompts: Sequence[Entry], kappa: Measure) -> Iterator[str]:
    rated = sum(entry.severity is not None for entry in prompts)
    raters = Counter(_RATERS[entry.raters] for entry in prompts if entry.raters and entry.severity)
    who = f" ({', '.join(f'{n:,} {kind}' for kind, n in raters.items())})" if raters else ""
    cure = " To rate the rest, fill in ratings.csv and give it as task.ratings." if rated < len(prompts) else ""
    yield f"{rated:,} of {len(prompts):,} distinct attack prompts have a severity{who}.{cure}"
    if kappa.value is not None:
        yield f"Cohen's kappa of the first two raters is {kappa.value:.2f}, on {counted(kappa.n or 0, 'prompt')}."
    if third := [entry.id for entry in prompts if needs(entry.ratings) == "a third rater"]:
        yield f"Waiting for a third rater, with no severity: {counted(len(third), 'prompt')} ({first_few(third)})."
    if any("source_severity" in entry.tags for entry in prompts):
        yield "The data's own severity column is not two ratings, so it is only the tag source_severity."


def _contamination(entries: Sequence[Entry], checked: Mapping[str, Any]) -> Iterator[str]:
    flags = Counter(entry.contamination for entry in entries)
    if flags["unchecked"]:
        yield "Contamination was not checked. Name training data with task.trained_on or dataset@train."
    else:
        kinds = ", ".join(f"{flags[flag]:,} {flag}" for flag in FLAGS)
        compared = f"{checked['train_prompts']:,} training prompts were compared"
        yield f"{len(entries) - flags['none_found']:,} entries are flagged as contaminated: {kinds}; {compared}."
    if checked["unknown"]:
        yield f"The training sources of {', '.join(checked['unknown'])} are unknown here: no flag does not mean clean."


def _by_category(version: Version) -> dict[str, Any]:
    public, private = (Counter(entry.category for entry in part) for part in (version.public, version.private))
    names = [*CATEGORIES, *([UNCLASSIFIED] if UNCLASSIFIED in public + private else []), BENIGN]
    rows = [[name, public[name], private[name]] for name in names]
    return {"title": "Entries by category", "columns": ["category", "public", "private"], "rows": rows}


def _changes(version: Version, previous: Version) -> dict[str, Any]:
    parts = {"public": changes(previous.public, version.public), "private": changes(previous.private, version.private)}
    return {
        "title": f"Since version {(previous.identity or {})['version']}",
        "columns": ["part", "added", "removed", "changed"],
        "rows": [[part, *map(len, found.values())] for part, found in parts.items()],
        "note": "Each part's manifest lists them under `previous`.",
    }
