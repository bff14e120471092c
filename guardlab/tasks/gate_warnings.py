"""A stored run's warnings, for whoever reads only its gate. They are made afresh, as its notes may quote the data."""

from guardlab.metrics.attack import is_attack_run
from guardlab.runs import health
from guardlab.runs.stored import StoredRun
from guardlab.tasks.attacking import health as attack_health
from guardlab.tasks.attacking.planning import circularity


def warnings_of(run: StoredRun) -> list[str]:
    table = run.table
    if not is_attack_run(table):
        return [
            *_selection(run),
            *health.notes(table[table["status"] == "ok"]),
            *attack_health.truncation(table, "guard"),
        ]
    models = table["tag.model"].dropna().unique() if "tag.model" in table else ()
    return [*_selection(run), *circularity(run.provenance, models), *attack_health.notes(table)]


def _selection(run: StoredRun) -> list[str]:
    dataset = run.provenance.get("dataset") or {}
    kept, read = dataset.get("rows"), dataset.get("rows_read")
    return [f"A limit or filter kept {kept:,} of the dataset's {read:,} rows."] if kept and read and kept < read else []
