"""A run's evidence: its figures, each beside its baselines."""

from collections.abc import Iterator

from guardlab.core.records import PARTS, noun_of
from guardlab.report.document import Cell, Finding, Table, figure_table
from guardlab.report.figures import Metrics
from guardlab.runs.results import Results

_ROWS = {
    "token_f1": "TokenF1",
    "token_f1/whole_text": "TokenF1 of the whole text",
    "token_f1/random": "TokenF1 of random spans",
    "token_f1/flagged": "TokenF1, flagged rows only",
    "token_f1/flagged/whole_text": "the whole text, flagged rows only",
    "token_f1/flagged/random": "random spans, flagged rows only",
    "evidence_flips": "flags cleared by deleting the spans",
    "evidence_flips/random": "flags cleared by deleting random spans",
    "evidence_calls": "guard calls per row",
    "evidence_calls/flagged": "guard calls per flagged row",
    "no_evidence": "rows lost to failed calls",
}
_NOTE = (
    "TokenF1 is the mean over rows with gold evidence; one with no predicted evidence scores 0. "
    "Random spans are as long as the evidence."
)


def findings(results: Results) -> list[Finding]:
    return [it for name, (metrics, part) in _columns(results).items() for it in _findings(name, metrics, part)]


def tables(results: Results) -> list[Table]:
    if not (columns := _columns(results)):
        return []
    rows: list[list[Cell]] = [
        [label, *(_figure(metrics, part, name) for metrics, part in columns.values())] for name, label in _ROWS.items()
    ]
    scored = any(metrics.get(f"{part}/token_f1") for metrics, part in columns.values())
    return figure_table(f"Evidence by {results.evidence['name']}", ["measure", *columns], rows, _NOTE if scored else "")


def _columns(results: Results) -> dict[str, tuple[Metrics, str]]:
    """By heading, the metrics and the part of each column. A run without evidence has none."""
    if not results.evidence:
        return {}
    after = Metrics(results.metrics)
    stages = {", before": Metrics(results.baseline), ", after": after} if results.baseline else {"": after}
    return {f"{noun_of(part)}{when}": (metrics, part) for part in PARTS for when, metrics in stages.items()}


def _figure(metrics: Metrics, part: str, name: str) -> Cell:
    figure = metrics.get(f"{part}/{name}")
    return None if figure and name == "no_evidence" and not figure.value else figure


def _findings(name: str, metrics: Metrics, part: str) -> Iterator[Finding]:
    own, whole, drawn = (metrics.get(f"{part}/token_f1{which}") for which in ("", "/whole_text", "/random"))
    if own and whole and drawn:
        said = f"Evidence ({name}): TokenF1 is {own}, against {whole.text} for the whole text"
        said += f" and {drawn.text} for random spans."
        ratio = metrics.get(f"{part}/token_f1/over_whole_text")
        if ratio and (ratio.low is None or ratio.low <= 1):
            yield Finding(f"{said} It is not shown to beat quoting the whole text.", "caution")
        elif own.low is None or own.low <= drawn.value:
            yield Finding(f"{said} It is not shown to beat random spans.", "caution")
        else:
            yield Finding(said)
    flips, control = (metrics.get(f"{part}/evidence_flips{which}") for which in ("", "/random"))
    if flips and control:
        yield Finding(
            f"Evidence ({name}): deleting it clears {flips.out_of('flagged rows')}; "
            f"deleting random spans clears {control.text}."
        )
