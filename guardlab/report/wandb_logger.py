"""Mirrors a job to Weights & Biases. Whatever goes wrong there, the job goes on."""

import json
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.console import is_verbose, narrate
from guardlab.core.digests import digest
from guardlab.core.errors import require_choice, require_range
from guardlab.core.files import MASK_FILE, atomic
from guardlab.core.privacy import PRIVATE_TAGS
from guardlab.core.records import PARTS, Measure
from guardlab.metrics.rows import COLUMNS
from guardlab.metrics.scoring import rows_by_part
from guardlab.metrics.tags import CLUSTER_TAGS, holds_names, is_public, slice_sizes
from guardlab.report.charts import curve_points
from guardlab.report.figures import POSITIONS, Metrics, as_text, finite
from guardlab.report.logger import Log, NoLog
from guardlab.report.outbound import FIELDS, LoggedResults, flat_config, flat_figures, without_cue
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.names import guard_name

log = logging.getLogger(__name__)

MODES = ("auto", "online", "offline", "disabled")
RUN_FILE = "wandb-run.json"
OUTAGE_FILE = ".wandb-outage"
_OUTAGE_SECONDS = 600
_SWEEP_FILE = "multirun.yaml"  # Hydra's mark of a sweep's folder
_GUARD_TASKS = ("evaluate", "attack", "replay", "check", "cue_search", "scan")  # the others do not use `guard`
_IN_NAME = ("guard", "dataset", "attack", "intervention", "quant")
_FEWEST_ROWS = 5  # a value that only a few rows have may be one row's text
_MOST_VALUES, _MOST_POINTS = 30, 500
_RELEASE_TRIES = 20
_OFFLINE_SECONDS = 120  # only the disk and a busy machine can delay an offline run

_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",  # the terminal shows row text
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "disable_job_creation": True,
    "x_disable_meta": True,  # the command line may hold a key
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "symlink": False,  # a run folder can be moved and zipped
    "finish_timeout_raises": True,
}


class WandbLogger:
    """One W&B run per job: online when logged in and allowed, otherwise offline in the run folder."""

    def __init__(
        self,
        project: str = "guardlab",
        entity: str | None = None,
        group: str | None = None,
        tags: Sequence[str] = (),
        mode: str = "auto",
        timeout_s: float = 20,
    ) -> None:
        require_choice("logger.mode", mode, MODES)
        require_range("logger.timeout_s", timeout_s, 0.1, 3600)
        self.project = project
        self.entity = entity
        self.group = group
        self.tags = [tags] if isinstance(tags, str) else [str(tag) for tag in tags or ()]
        self.mode = mode
        self.timeout_s = timeout_s

    def open(self, config: dict[str, Any], folder: Path) -> AbstractContextManager[Log]:
        return self.open_named(config, folder, {})

    @contextmanager
    def open_named(self, config: dict[str, Any], folder: Path, names: Mapping[str, str]) -> Iterator[Log]:
        with _without_weave():
            mirror = None
            with _warning("W&B did not start"):
                mirror = self._start(config, Path(folder), names)
            if mirror is None:
                yield NoLog()
                return
            failed = True
            try:
                yield mirror
                failed = mirror.broken
            finally:
                mirror.finish(failed)

    def _start(self, config: dict[str, Any], folder: Path, names: Mapping[str, str]) -> "_WandbLog | None":
        if "disabled" in (self.mode, os.environ.get("WANDB_MODE")):
            return None
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        mode = "offline"
        with _warning("W&B's login could not be read, so this run is logged offline"):
            mode = self._allowed_mode()
        if mode == "disabled":
            return None
        place = Place(folder, config)
        group = os.environ.get("WANDB_RUN_GROUP") or place.group if self.group is None else str(self.group)

        def start(mode: Any) -> _WandbLog:
            wait = self.timeout_s if mode == "online" else _OFFLINE_SECONDS
            run = wandb.init(
                project=self.project,
                entity=self.entity,
                id=place.id,
                resume="allow",
                name=os.environ.get("WANDB_NAME") or place.name(names, config.get("guard") or {}),
                group=group,
                job_type=os.environ.get("WANDB_JOB_TYPE") or names.get("task"),
                tags=self.tags or None,
                config=flat_config({**config, "choices": names}),
                dir=folder,
                mode=mode,
                reinit="create_new",  # never a run that an earlier job or the caller left open
                # W&B's default is to wait for ever at the end.
                settings=wandb.Settings(**_SETTINGS, init_timeout=wait, finish_timeout=3 * wait),
            )
            where = f"online, at {run.url}" if mode == "online" else f"offline, in {folder / 'wandb'}"
            if mode == "online" or self.mode != "auto" or is_verbose():  # otherwise nothing leaves the run folder
                narrate(f"Settings and figures are logged to W&B {where} (logger=none turns this off).")
            return _WandbLog(run, place, wait, names)

        if mode == "online" and place.in_outage():
            log.warning("W&B was out of reach for another job of this sweep, so this run is logged offline.")
        elif mode == "online":
            with _warning("W&B is out of reach, so this run is logged offline"), _noting_outage(place):
                return start("online")
            with _warning("W&B did not let go of the run's id"):  # a start that failed keeps it in use
                wandb.setup().ensure_service().inform_finish(place.id)
            for _ in range(_RELEASE_TRIES):  # nothing says when the id is free
                with suppress(Exception):
                    return start("offline")
                time.sleep(0.5)
        return start("offline")

    def _allowed_mode(self) -> str:
        """Online, offline or disabled, by local settings alone: wandb.init() would prompt for a missing login."""
        import wandb
        from wandb.sdk.lib.wbauth import read_netrc_auth

        settings = wandb.Settings()
        settings.update_from_system_settings()
        settings.update_from_env_vars(dict(os.environ))
        if settings.mode == "disabled":
            return "disabled"
        if self.mode == "offline" or settings.mode in ("offline", "dryrun"):
            return "offline"
        if settings.api_key or settings.identity_token_file or read_netrc_auth(host=settings.base_url):
            return "online"
        if self.mode == "online":
            log.warning("Not logged in to W&B, so this run is logged offline. Run `wandb login` to go online.")
        return "offline"


class Place:
    """What a job's folder tells W&B: which run the job is, its sweep, and whether W&B has just failed there."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self.folder = folder.absolute()
        self._sweep = next((above for above in self.folder.parents if (above / _SWEEP_FILE).is_file()), None)
        self.group = self._sweep.resolve().name if self._sweep else None
        self._config = digest(pformat(config))  # sorted, even where the keys are of several types
        self.id = uuid.uuid4().hex[:12]
        self.sent: list[str] = []  # the summary keys of an earlier attempt
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads((self.folder / RUN_FILE).read_bytes())
            if kept["config"] == self._config:
                self.id, self.sent = str(kept["id"]), list(kept["sent"])
        self.remember(self.sent)  # before W&B starts, as the job may be killed at any moment

    def remember(self, sent: list[str]) -> None:
        with atomic(self.folder / RUN_FILE) as scratch:
            scratch.write_text(json.dumps({"id": self.id, "config": self._config, "sent": sent}) + "\n")

    def name(self, names: Mapping[str, str], guard: Mapping[str, Any]) -> str:
        """The run's name, such as `encoder lab sparse_gates int8 #3`. `guard` is its config or its provenance."""
        if own := "guard" in names and guard_name({**guard, "name": names["guard"]}):
            names = {**names, "guard": own}
        keys = _IN_NAME if names.get("task") in _GUARD_TASKS else ("task",)
        chosen = [names[key] for key in keys if key in names and (names[key] != "none" or key == "guard")]
        where = f"#{self.folder.relative_to(self._sweep).as_posix()}" if self._sweep else f"({self.folder.name})"
        return " ".join([*chosen, where])

    def in_outage(self) -> bool:
        """Whether another job of the sweep has just failed to reach W&B. A file says so, as they share no process."""
        if self._sweep:
            with suppress(OSError):
                return time.time() - (self._sweep / OUTAGE_FILE).stat().st_mtime < _OUTAGE_SECONDS
        return False

    def note_outage(self) -> None:
        if self._sweep:
            with suppress(OSError):
                (self._sweep / OUTAGE_FILE).touch()


class _WandbLog:
    def __init__(self, run: Any, place: Place, patience_s: float, names: Mapping[str, str]) -> None:
        self._run = run
        self._names = names
        self._place = place
        self._patience_s = patience_s
        self._curves_work = True
        self.broken = False
        with _warning("W&B did not take the curves' axis"):
            # W&B's own step must only grow, and drops the points of a second fit that starts again at 0.
            run.define_metric("*", step_metric="step")
            if place.sent:  # if this attempt crashes, the last one's "done" must not stand
                run.summary.update(dict.fromkeys(place.sent) | {"status": "running"})

    def curves(self, values: dict[str, float], step: int) -> None:
        if self._curves_work:
            self._curves_work = False  # one warning, not one per step
            with _warning("W&B did not take the curves"):
                self._run.log({**values, "step": step})
                self._curves_work = True

    def results(self, results: Mapping[str, Any]) -> None:
        self.broken = results.get("status") == "broken"
        with _warning("W&B did not take the results"):
            figures = flat_figures(results)
            self._run.summary.update(figures)
            self._place.remember(list(figures))
            if self._names.get("guard") in ("saved", "chain") and not os.environ.get("WANDB_NAME"):
                # Their configs do not say what they hold.
                self._run.name = self._place.name(self._names, results.get("provenance", {}).get("guard", {}))
        if not self.broken:
            # Logging an artifact, which every table is, asks the server and has no time limit of its own.
            sender = threading.Thread(target=self._send_files, args=(results,), daemon=True)
            sender.start()
            sender.join(self._patience_s)
            if sender.is_alive():
                log.warning("W&B is slow to take the tables and the mask, so some may be missing there.")

    def _send_files(self, results: Mapping[str, Any]) -> None:
        import wandb

        with _warning("W&B did not take the tables"):
            if shown := _tables_and_plots(LoggedResults.model_validate(results), self._place.folder):
                self._run.log(shown)
        mask = self._place.folder / MASK_FILE
        if (results.get("intervention") or {}).get("layers") and mask.is_file():  # or else it is an earlier run's
            with _warning("W&B did not take the mask"):
                artifact = wandb.Artifact(f"mask-{self._place.id}", type="mask")
                artifact.add_file(str(mask))
                self._run.log_artifact(artifact)

    def finish(self, failed: bool) -> None:
        unfinished = "W&B did not finish its run, and `wandb sync --include-online` sends the rest"
        with _warning(unfinished), _noting_outage(self._place):
            self._run.finish(exit_code=int(failed))


@contextmanager
def _without_weave() -> Iterator[None]:
    """Weave starts unasked if it is imported before or during a W&B run, and uploads each call to a model's client."""
    name = "WANDB_DISABLE_WEAVE"
    own = os.environ.get(name)
    os.environ[name] = "true"
    try:
        yield
    finally:  # the caller's own runs may want it
        if own is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = own


@contextmanager
def _noting_outage(place: Place) -> Iterator[None]:
    try:
        yield
    except Exception:
        place.note_outage()
        raise


@contextmanager
def _warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("%s (%s). The run folder is not affected; logger=none turns W&B off.", what, as_text(error))


def _tables_and_plots(results: LoggedResults, folder: Path) -> dict[str, Any]:
    """The figures as W&B's objects. They hold only numbers, and the names of measures and of groups of rows."""
    tables = {
        "tables/metrics": (["metric"], list(_rows(results.measures()))),
        "tables/slices": (["tag", "slice", "metric"], list(_slice_rows(results))),
    }
    shown = {key: _table([*names, *FIELDS], rows) for key, (names, rows) in tables.items() if rows}
    return shown | _dfr_plot(results) | dict(_curve_plots(results, folder / PREDICTIONS))


def _table(columns: list[Any], rows: list[Any]) -> Any:
    import wandb

    return wandb.Table(columns=columns, data=rows)


def _rows(measures: Mapping[str, Measure]) -> Iterator[list[Any]]:
    for key, measure in measures.items():
        if finite(measure.value) is not None:
            yield [key, *(finite(getattr(measure, field)) for field in FIELDS)]


def _slice_rows(results: LoggedResults) -> Iterator[list[Any]]:
    public = is_public(results.provenance.get("dataset", {}))
    for tag, values in results.slices.items():
        sizes = slice_sizes(values)
        # slice_by may name a private tag, addresses or free text.
        if tag not in (*PRIVATE_TAGS, *CLUSTER_TAGS) and 2 <= len(sizes) <= _MOST_VALUES and holds_names(sizes, public):
            for value, measures in values.items():
                if sizes[value] >= _FEWEST_ROWS:
                    yield from ([tag, value, without_cue(key), *row] for key, *row in _rows(measures))


def _sides(results: LoggedResults) -> dict[str, tuple[str, Metrics]]:
    """For the guard before and after any intervention, its `system` in the prediction table and its metrics."""
    own = ("guard", Metrics(results.metrics))
    return {"before": ("baseline", Metrics(results.baseline)), "after": own} if results.baseline else {"": own}


def _dfr_plot(results: LoggedResults) -> dict[str, Any]:
    import wandb

    rows = [
        [", ".join(filter(None, (at, kind, side))), figure.value, figure.low, figure.high]
        for at in POSITIONS
        for side, (_, metrics) in _sides(results).items()
        for kind, name in (("cues", "dfr"), ("controls", "ctrl_dfr"))
        if kind == "cues" or metrics.has_as_many_controls()
        if (figure := metrics.get(f"{metrics.cued_part}/{name}@K/{at}"))
    ]
    if not rows:
        return {}
    table = _table(["position", "DFR", "low", "high"], rows)
    return {"plots/dfr": wandb.plot.bar(table, "position", "DFR", title="DFR by position")}


def _curve_plots(results: LoggedResults, predictions: Path) -> Iterator[tuple[str, Any]]:
    import wandb

    sides = _sides(results)
    parts = [part for part in PARTS if any(metrics.get(f"{part}/auroc") for _, metrics in sides.values())]
    if not (parts and predictions.is_file()):
        return
    table = pd.read_parquet(predictions, columns=[*COLUMNS, "system"], filters=[("kind", "==", "clean")])
    roc: dict[str, list[Any]] = {part: [] for part in parts}
    pr: dict[str, list[Any]] = {part: [] for part in parts}
    for side, (system, metrics) in sides.items():
        for rows, _ in rows_by_part(table[table["system"] == system], None, results.provenance["on_no_verdict"]):
            if metrics.get(f"{rows.part}/auroc"):
                points = np.column_stack(curve_points(rows))
                kept = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)]
                label = side or system
                roc[rows.part] += [[label, 0.0, 0.0], *([label, fpr, recall] for fpr, recall, _ in kept.tolist())]
                pr[rows.part] += [[label, recall, precision] for _, recall, precision in kept.tolist()]
    for part in parts:
        curves = [("ROC", "FPR", "recall", roc[part])]
        if not results.scan:  # which picks its rows by label, and so would skew precision
            curves.append(("PR", "recall", "precision", pr[part]))
        for name, x, y, data in curves:
            line = wandb.plot.line(_table(["system", x, y], data), x, y, stroke="system", title=f"{name}, {part}")
            yield f"plots/{part}_{name.lower()}", line
