"""`task=download`: fill the caches that a run will read, without loading any weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from guardlab.core.errors import ExitCode, InputError
from guardlab.core.protocols import Guard
from guardlab.tasks.job import Job, Task
from guardlab.tasks.replay import Replay

_CHAT_MODELS = ("target", "judge", "attack.attacker")


@dataclass
class Download(Task):
    """It writes nothing into its run folder, which is therefore removed."""

    index_tokenizer: str | None = Replay.index_tokenizer

    attacks = True  # so the job's config keeps `target`, `judge` and `attack`

    def run(self, job: Job) -> ExitCode:
        job.build("guard", "dataset", "train")
        fetches: dict[str, Callable[[], str]] = {
            "guard": partial(_fetch_guard, job.guard),
            "dataset": partial(self._fetch_dataset, job),
        }
        if job.train is not None:
            fetches["train"] = partial(_fetch_train, job)
        fetches |= dict(_attack_fetches(job))
        failures = []
        for key, fetch in fetches.items():
            try:
                print(f"{key} {job.names.get(key, '')}: {fetch()}", flush=True)
            except InputError as error:  # one gated repository is no reason to leave the rest
                failures.append(str(error))
        if failures:
            raise InputError("\n".join(failures))
        return ExitCode.DONE

    def _fetch_dataset(self, job: Job) -> str:
        from guardlab.runs.replay_tokens import START_INDEX, index_checkpoint

        rows = job.dataset.load(reserved=job.guard.columns).examples
        if self.index_tokenizer is None or not any(START_INDEX in row.tags for row in rows):
            return f"{len(rows):,} rows"
        return f"{len(rows):,} rows, and for task=replay {index_checkpoint(self.index_tokenizer).folder}"


def _attack_fetches(job: Job) -> Iterator[tuple[str, Callable[[], str]]]:
    """The target, judge and attacker that the config names. Those on a server need no files."""
    from guardlab.backends.http import HttpBackend

    for key in _CHAT_MODELS:
        settings: dict[str, Any] = reduce(lambda config, name: config.get(name) or {}, key.split("."), job.config)
        served = (settings.get("backend") or {}).get("_target_", "").endswith(f".{HttpBackend.__name__}")
        if settings.get("guard"):
            yield key, lambda: _fetch_guard(job.component("judge").second_stage)
        elif settings.get("model") and not served:
            yield key.partition(".")[0], partial(_fetch_model, settings["model"], f"{key}.model")


def _fetch_model(name: str, key: str) -> str:
    from guardlab.backends.checkpoint import Checkpoint

    return str(Checkpoint(name, key=key).folder)


def _fetch_guard(guard: Guard) -> str:
    from guardlab.guards.chain import Chain
    from guardlab.guards.neural import NeuralGuard

    if isinstance(guard, Chain):
        return "; ".join(f"{slot}: {_fetch_guard(member)}" for slot, member in guard.members.items())
    if not isinstance(guard, NeuralGuard):
        return "nothing to fetch"
    guard.prepare([])  # fetches the prompt text, and tries it with the tokenizer
    checkpoint = guard.checkpoint
    return " and ".join(str(files.folder) for files in (checkpoint, checkpoint.adapter) if files)


def _fetch_train(job: Job) -> str:
    return f"{len(job.component('train').load(reserved=()).examples):,} rows"
