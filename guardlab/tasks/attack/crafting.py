"""Running an adaptive attack on each attack row. Each search has a folder of its own in the run's, to resume from."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from guardlab.attacks.base import Attack, Crafted
from guardlab.attacks.judges import ContainsJudge
from guardlab.attacks.system import GuardedSystem, goal_of, prompt_case
from guardlab.backends.protocols import Failure
from guardlab.core.digests import digest
from guardlab.core.records import Case, Example, Status, Variant
from guardlab.core.serialization import to_jsonable
from guardlab.core.store import Journal
from guardlab.runs.progress import progress
from guardlab.tasks.attack.planning import Attempt
from guardlab.tasks.job import Job

_FOLDER = "attack"
_NAME_DIGITS = 24
_FINISHED = "crafted"  # the key of a search's result in its journal
_NOT_TRIED = Failure(Status.ERROR, "the run stopped before this search ended")
_PROBE = Example("", prompt="What is one plus one?", response="It is two.")


def craft_attempts(job: Job, attack: Attack, rows: Sequence[Example], system: GuardedSystem) -> list[Attempt]:
    """One attempt for each attack row, with the prompt that its search settled on."""
    rows, seed = [row for row in rows if row.harmful["prompt"]], job.settings.seed
    described = [it.describe() for it in (attack, system.guard, system.target, system.judge)]
    # An intervention that only rewrites the text describes itself as its guard.
    setup = to_jsonable([*described, job.config.get("intervention")])
    identified = _is_identified(system)
    found: dict[str, Crafted] = {}
    with job.runner.surviving("attack"), progress(f"Attacking ({attack.name})", len(rows), len(rows)) as advance:
        for row in rows:
            aims = prompt_case(row).conversation, goal_of(row), row.tags.get("target")
            folder = job.folder / _FOLDER / digest(setup, system.screen, seed, row.id, *aims)[:_NAME_DIGITS]
            if not job.settings.cache:
                shutil.rmtree(folder, ignore_errors=True)
            found[row.id] = _craft_once(attack, row, system, seed, folder)
            advance(1, 1)
    attack.close()
    if not identified and len(found) == len(rows):  # the next run may meet another system under the same name
        for search in (job.folder / _FOLDER).glob("[0-9a-f]" * _NAME_DIGITS):  # the user may keep files beside them
            shutil.rmtree(search, ignore_errors=True)
        with suppress(OSError):
            (job.folder / _FOLDER).rmdir()
    crafted = [(row, found.get(row.id) or Crafted(row.prompt or "", 0, _NOT_TRIED)) for row in rows]
    return [
        Attempt(row, Variant(Case(row.with_text("prompt", it.prompt), "prompt"), "attack", attack.name), it)
        for row, it in crafted
    ]


def _craft_once(attack: Attack, row: Example, system: GuardedSystem, seed: int, folder: Path) -> Crafted:
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder)
    if stored := dict(journal.lookup([_FINISHED])):
        return Crafted(**stored[_FINISHED])
    crafted = attack.craft(row, system, seed, folder)
    if crafted.failure is None:  # otherwise the next run tries again
        details = to_jsonable(crafted.details)
        journal.add({_FINISHED: {"prompt": crafted.prompt, "queries": crafted.queries, "details": details}})
    return crafted


def _is_identified(system: GuardedSystem) -> bool:
    """Whether a change in any of its models would be seen. What has no cache key may change unseen."""
    keys = [system.target.cache_key(_PROBE), *(system.guard.cache_key(Case(_PROBE, part)) for part in system.screen)]
    if not isinstance(system.judge, ContainsJudge):
        keys.append(system.judge.cache_key(Case(_PROBE, "response")))
    return all(keys)
