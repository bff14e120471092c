"""`task=download`: fill the caches that a run will read, without loading any weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend, fetch_kernels
from guardlab.backends.protocols import Backend
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.protocols import Guard, load_under
from guardlab.guards.chain import Chain
from guardlab.guards.neural import NeuralGuard
from guardlab.guards.wrappers import GuardWrapper
from guardlab.runs.layout import Layout
from guardlab.runs.runner import Respondent
from guardlab.tasks.build import Model
from guardlab.tasks.choose import compose_guards
from guardlab.tasks.job import Job, Task
from guardlab.tasks.replay import START_INDEX, Replay, index_checkpoint
from guardlab.tasks.steps.commands import GUARD, given, next_step
from guardlab.training.preparation import FORMATS

Fetches = Iterator[tuple[str, Callable[[], str]]]  # a config key, and what fetches its files and says where they are


class Download(Task):
    """It takes the keys by which other tasks name their models, and ignores the rest, which an overlay may have set.

    It writes nothing into its run folder, which is therefore removed.
    """

    uses = ("guard", "dataset", "train")
    layout = Layout()

    def __init__(
        self,
        index_tokenizer: str | None = Replay.index_tokenizer,
        model: str | None = None,
        revision: str | None = None,
        kind: str = "auto",
        template: str | None = None,
        guards: Sequence[str | dict[str, Any]] = (),
        generators: Mapping[str, Model] | None = None,
        annotators: Mapping[str, Model] | None = None,
        **ignored: Any,
    ) -> None:
        self.index_tokenizer = index_tokenizer
        self._base = Checkpoint(model, revision, "task.model") if model else None
        self._kind, self._template = kind, template
        self._guards = guards
        self._chat_models = {"generators": generators or {}, "annotators": annotators or {}}

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        return {}

    def run(self, job: Job) -> ExitCode:
        fetches = dict([*self._common_fetches(job), *_attack_fetches(job), *self._task_fetches(job)])
        failures = []
        for key, fetch in fetches.items():
            try:
                print(f"{key} {job.names.get(key, '')}".rstrip() + f": {fetch()}", flush=True)
            except InputError as error:  # one gated repository is no reason to leave the rest
                failures.append(str(error))
        if failures:
            raise InputError("\n".join(failures))
        lead = "All is fetched. Offline, set HF_HUB_OFFLINE=1"
        if job.guard.reads_text and fetches.keys() <= {"guard", "dataset", "train"}:
            step = next_step(job, f"{lead} and check the guard", ["task=check", *given(job, *GUARD, "logger")])
            print(f"{step.lead}:\n{step.command}")
        else:
            print(f"{lead} and give the same settings to your task.")
        return ExitCode.DONE

    def _common_fetches(self, job: Job) -> Fetches:
        if not self._guards:  # task=choose runs its candidates in its place
            yield "guard", partial(_fetch_guard, job.guard)
        yield "dataset", partial(self._fetch_dataset, job)
        if (train := job.train) is not None:
            yield "train", lambda: f"{len(load_under('train', train.load).examples):,} rows"

    def _fetch_dataset(self, job: Job) -> str:
        rows = job.dataset.load(reserved=job.guard.columns).examples
        if self.index_tokenizer is None or not any(START_INDEX in row.tags for row in rows):
            return f"{len(rows):,} rows"
        return f"{len(rows):,} rows, and for task=replay {index_checkpoint(self.index_tokenizer).folder}"

    def _task_fetches(self, job: Job) -> Fetches:
        """The base of task=train, the candidates of task=choose, and the models of task=build."""
        if self._base is not None:
            yield "task.model", partial(self._fetch_base, self._base)
        for at, entry in enumerate(self._guards):
            yield f"task.guards.{at}", partial(_fetch_candidate, job, entry)
        for role, places in self._chat_models.items():
            for place, it in places.items():
                if it.model:
                    key = f"task.{role}.{place}"
                    yield key, partial(_fetch_model, Checkpoint(it.model, key=f"{key}.model"), it.backend)

    def _fetch_base(self, base: Checkpoint) -> str:
        if self._kind in FORMATS:
            FORMATS[self._kind]().prepare(base.folder, self._template)  # fetches the prompt text
        return str(base.folder)


def _attack_fetches(job: Job) -> Fetches:
    """The target, judge and attacker that the config names. Those on a server need no files."""
    target, judge, attack = (job.config.get(key) or {} for key in ("target", "judge", "attack"))
    if judge.get("guard"):
        yield "judge", lambda: _fetch_guard(job.component("judge").second_stage)
    for key, settings in (("target", target), ("judge", judge), ("attack.attacker", attack.get("attacker") or {})):
        backend = settings.get("backend") or {}
        kind = backend.get("_target_", TransformersBackend.__name__).rpartition(".")[2]
        if settings.get("model") and kind != HttpBackend.__name__:
            local = TransformersBackend(backend.get("device", "auto")) if kind == TransformersBackend.__name__ else None
            yield key.partition(".")[0], partial(_fetch_model, Checkpoint(settings["model"], key=f"{key}.model"), local)


def _fetch_model(checkpoint: Checkpoint, backend: Backend | None) -> str:
    if isinstance(backend, HttpBackend) and checkpoint.has_weights:
        return "nothing to fetch"
    folders = [str(files.folder) for files in (checkpoint, checkpoint.adapter) if files]
    kernels = fetch_kernels(checkpoint, backend) if isinstance(backend, TransformersBackend) else []
    return " and ".join([*folders, *kernels])


def _fetch_candidate(job: Job, entry: str | Mapping[str, Any]) -> str:
    [(guard, _)] = compose_guards(job, [entry])
    return _fetch_guard(guard)


def _fetch_guard(guard: Guard) -> str:
    if isinstance(guard, GuardWrapper):
        return _fetch_guard(guard.inner)
    if isinstance(guard, Chain):
        return "; ".join(f"{slot}: {_fetch_guard(member)}" for slot, member in guard.members.items())
    if not isinstance(guard, NeuralGuard):
        return "nothing to fetch"
    guard.prepare([])  # fetches the prompt text, and tries it with the tokenizer
    return _fetch_model(guard.checkpoint, guard.backend)
