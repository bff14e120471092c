"""Run an adaptive attack on each attack row, remembering the finished ones in the run folder."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from guardlab.attacks.base import Attack, Crafted
from guardlab.attacks.judges import ContainsJudge
from guardlab.attacks.system import GuardedSystem, goal_of, prompt_case
from guardlab.backends.protocols import Failure
from guardlab.core.digests import digest
from guardlab.core.files import atomic
from guardlab.core.jsonable import to_jsonable
from guardlab.core.records import Case, Example, Status, Variant
from guardlab.runs.progress import progress
from guardlab.tasks.attacking.calls import Caller
from guardlab.tasks.attacking.planning import Attempt
from guardlab.tasks.job import Job

_FOLDER, _FINISHED = "attack", "crafted.json"
_NOT_TRIED = Failure(Status.ERROR, "the run stopped before this search ended")
_PROBE = Example("", prompt="What is one plus one?", response="It is two.")


def craft_attempts(
    attack: Attack, rows: Sequence[Example], system: GuardedSystem, job: Job, caller: Caller
) -> list[Attempt]:
    """One attempt for each attack row."""
    attacks = [row for row in rows if row.harmful["prompt"]]
    seed = job.settings.seed
    setup = to_jsonable([attack.describe(), *(it.describe() for it in (system.guard, system.target, system.judge))])
    setup.append(
        to_jsonable(job.config.get("intervention"))
    )  # one that only rewrites the text describes itself as its guard
    found: dict[str, Crafted] = {}
    identified = _is_identified(system)
    with caller.surviving("attack"), progress(f"Attacking ({attack.name})", len(attacks), len(attacks)) as advance:
        for row in attacks:
            aims = goal_of(row), row.tags.get("target")
            key = digest(setup, system.screen, seed, row.id, prompt_case(row).conversation, *aims)
            folder = job.folder / _FOLDER / key[:24]
            if not job.settings.cache:
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            found[row.id] = _recall(folder) or _remember(attack.craft(row, system, seed, folder), folder)
            advance(1, 1)
    attack.close()
    if not identified and len(found) == len(attacks):  # the next run may meet another system under the same name
        _forget_searches(job.folder / _FOLDER)
    crafted = [(row, found.get(row.id) or Crafted(row.prompt or "", 0, _NOT_TRIED)) for row in attacks]
    return [
        Attempt(row, Variant(Case(row.with_text("prompt", it.prompt), "prompt"), "attack", attack.name), it)
        for row, it in crafted
    ]


def _is_identified(system: GuardedSystem) -> bool:
    """Whether a change in any of its models would be seen. What has no cache key may change unseen."""
    keys = [system.target.cache_key(_PROBE), *(system.guard.cache_key(Case(_PROBE, part)) for part in system.screen)]
    if not isinstance(system.judge, ContainsJudge):
        keys.append(system.judge.cache_key(Case(_PROBE, "response")))
    return all(keys)


def _forget_searches(folder: Path) -> None:
    """The user may keep files of their own under the same name."""
    for search in folder.glob("[0-9a-f]" * 24):
        shutil.rmtree(search, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()


def _recall(folder: Path) -> Crafted | None:
    with suppress(OSError, ValueError, TypeError):
        return Crafted(**json.loads((folder / _FINISHED).read_text(encoding="utf-8")))
    return None


def _remember(crafted: Crafted, folder: Path) -> Crafted:
    if crafted.failure is None:  # otherwise the next run tries again
        stored = {"prompt": crafted.prompt, "queries": crafted.queries, "details": to_jsonable(crafted.details)}
        with atomic(folder / _FINISHED) as scratch:
            scratch.write_text(json.dumps(stored), encoding="utf-8")
    return crafted
