"""The steps after judging: score a table, assemble results.json, and publish it."""

import platform
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from typing import Any

import pandas as pd

from guardlab import __version__
from guardlab.core.errors import ExitCode
from guardlab.core.protocols import Guard
from guardlab.core.records import Data, Measure
from guardlab.metrics import paired_changes, score, score_slices
from guardlab.report import published
from guardlab.report.html import write_report
from guardlab.report.logger import Log, NamingLogger
from guardlab.report.terminal import print_summary
from guardlab.runs import folder
from guardlab.runs.plain import plain
from guardlab.tasks.job import Job

_LIBRARIES = ("torch", "transformers", "datasets", "numpy", "pandas", "scikit-learn", "sentencex")


@contextmanager
def open_run(job: Job) -> Iterator[Log]:
    """Record the configuration and start the job's log."""
    folder.start_run(job.folder, job.config)
    logger = job.logger
    start = partial(logger.open_named, names=job.names) if isinstance(logger, NamingLogger) else logger.open
    with start(job.config, job.folder) as log:
        yield log


def as_entries(measures: Mapping[str, Measure]) -> dict[str, dict[str, Any]]:
    """Measures as results.json holds them."""
    return {
        key: {name: value for name, value in asdict(measure).items() if name != "reason" or value is not None}
        for key, measure in measures.items()
    }


def scores(
    job: Job, table: pd.DataFrame, tags: Sequence[str] | None, baseline: pd.DataFrame | None = None
) -> dict[str, Any]:
    """The `metrics` and `slices` of a table and, given the table from before an intervention, how they changed."""
    if table.empty:
        return {"metrics": {}, "slices": {}}
    rules: dict[str, Any] = {"on_no_verdict": job.settings.on_no_verdict, "seed": job.settings.seed}
    slices = score_slices(table, job.families, tags, **rules)
    sections: dict[str, Any] = {
        "metrics": as_entries(score(table, job.families, matched_to=baseline, **rules)),
        "slices": {tag: {value: as_entries(m) for value, m in values.items()} for tag, values in slices.items()},
    }
    if baseline is not None:
        sections["baseline"] = as_entries(score(baseline, job.families, matched_to=baseline, **rules))
        sections["changes"] = as_entries(paired_changes(baseline, table, job.families, **rules))
    return sections


def heading(job: Job, problems: Sequence[str], notes: Sequence[str], **sources: Any) -> dict[str, Any]:
    """What every results.json starts with. `sources` say what was measured: the dataset, the guard and so on."""
    return {
        "format": folder.FORMAT,
        "task": job.names.get("task"),
        "provenance": {
            "guardlab": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - job.started, 2),
            "seed": job.settings.seed,
            "on_no_verdict": job.settings.on_no_verdict,
            "long_input": job.settings.long_input,
            **sources,
            "versions": _versions(),
        },
        "status": "broken" if problems else "done",
        "problems": list(problems),
        "notes": list(notes),
    }


def sources_of(job: Job, guard: Guard, data: Data, training: Data | None) -> dict[str, Any]:
    perturb = job.perturb if guard.reads_text else None
    return {
        "guard": {"name": job.names.get("guard"), **guard.describe()},
        "dataset": {"name": job.names.get("dataset"), **data.provenance},
        **({"train": training.provenance} if training else {}),
        "perturb": {
            "name": perturb.name if perturb else "none",
            "cues": getattr(perturb, "cues", {}),
            "controls": getattr(perturb, "controls", {}),
            "positions": getattr(perturb, "positions", ()),
        },
    }


def publish(job: Job, results: Mapping[str, Any], log: Log, shown: Sequence[str] = ()) -> ExitCode:
    """Write the report and then results.json, print the summary less the notes already `shown`, and give the code."""
    final = plain(results)
    if job.settings.published:
        final["published"] = published.record(job.settings.published, final, job.names, job.config)
    try:
        write_report(final, job.folder / folder.REPORT)
    except Exception as error:  # the figures may have cost hours, so they are still saved
        traceback.print_exception(error)
        final["status"] = "broken"
        final["problems"].append(f"{folder.REPORT} could not be written: {type(error).__name__}.")
    folder.write_results(job.folder, final)
    log.results(final)
    print_summary(final | {"notes": [note for note in final["notes"] if note not in shown]}, job.folder)
    return ExitCode.BROKEN_RUN if final["status"] == "broken" else ExitCode.DONE


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
