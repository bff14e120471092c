"""The rows of a sweep for rows.html, with a column for each of its guards."""

from collections import Counter
from collections.abc import Sequence

from guardlab.report.rows import RowSet
from guardlab.report.rows.runs import rows_of_run, side_by_side, source_of
from guardlab.report.sweep.comparable import ComparableRuns, System


def rows_of_sweep(title: str, groups: Sequence[ComparableRuns], with_text: bool) -> RowSet | None:
    systems: dict[tuple[str, bool], System] = {}  # a guard is in a group for each part that it judged
    for system in (it for group in groups for it in group.systems):
        systems.setdefault((system.name, system.is_baseline), system)
    runs = {it.name: it.run for it in systems.values()}
    if len(runs) == 1:
        [run] = runs.values()
        return rows_of_run(run.folder, run.results, title, with_text)
    uses = Counter(it.label for it in systems.values())
    sources = []
    for it in systems.values():
        name = it.label if uses[it.label] == 1 else f"{it.label} ({it.name})"
        sources.append(source_of(name, it.run.folder, it.run.results, "baseline" if it.is_baseline else "guard"))
    return side_by_side(title, sources, by_text=True, with_text=with_text)
