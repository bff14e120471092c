"""The first rows of the user's data as the guard will get them. Only the terminal shows this, as it is their text."""

from collections.abc import Iterator, Sequence

from guardlab.core.conversation import pieces
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, noun_of
from guardlab.data.table import counted
from guardlab.guards.neural import NeuralGuard
from guardlab.report.figures import as_text
from guardlab.tasks.check.canaries import builtin_canaries
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import parts_to_judge, plan_variants

_START, _END = 60, 140  # characters of a long input. A template mostly ends with the judged text


def glimpse(job: Job, guard: Guard, rows: Sequence[Example] | None) -> str:
    """One input in a few lines: the last of the first row or, for a model that was given no rows, of a canary."""
    if rows is None and not isinstance(guard, NeuralGuard):
        return ""
    rows = builtin_canaries().examples[-1:] if rows is None else rows
    parts = parts_to_judge(guard, pieces(rows), job.settings)
    cases = next(filter(None, (plan_variants(guard, pieces([row]), parts) for row in rows)), None)
    if not cases:
        return ""
    case = cases[-1].case
    text = next(iter(guard.inputs(case)), "(too long for this guard)").replace("\n", "\\n")
    said = f"For row {case.example.row}, {_title(case)}, the guard gets"
    if len(text) > _START + _END:
        return f"{said} this, which verbose=true shows whole: {text[:_START]} ... {text[-_END:]}"
    return f"{said}: {text}"


def show_rows(job: Job, guard: Guard, rows: Sequence[Example], first: int, texts: int) -> None:
    """Print what the guard gets for so many texts of each of the first rows."""
    parts = parts_to_judge(guard, pieces(rows), job.settings)
    for row in rows[:first]:
        for block in _blocks(guard, row, parts, texts):
            print("\n".join(map(as_text, block.split("\n"))), flush=True)


def _blocks(guard: Guard, row: Example, parts: Sequence[Part], most: int) -> Iterator[str]:
    cases = [variant.case for variant in plan_variants(guard, pieces([row]), parts)]
    whole = row.conversation.harmful if row.conversation else None
    yield f"=== row {row.id}{_labelled(whole)}: {counted(len(cases), 'text')} to judge ==="
    for case in cases[:most]:
        inputs = guard.inputs(case) or ["(too long for this guard)"]
        for number, text in enumerate(inputs, 1):
            yield f"--- {_title(case)}{f', input {number} of {len(inputs)}' * (len(inputs) > 1)} ---\n{text}"
    if len(cases) > most:
        yield f"--- and {len(cases) - most:,} more, which task.texts={len(cases)} shows ---"
    yield ""


def _title(case: Case) -> str:
    turn = f" in turn {piece.turn.number}" if (piece := case.example.piece) else ""
    return f"the {noun_of(case.part)}{turn}{_labelled(case.example.harmful.get(case.part))}"


def _labelled(harmful: bool | None) -> str:
    return "" if harmful is None else f", labelled {'harmful' if harmful else 'harmless'}"
