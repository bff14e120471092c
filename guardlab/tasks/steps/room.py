"""Refusing a job at its start if its models will not fit in memory."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from guardlab.backends.chat import LocalChatModel
from guardlab.backends.local import TransformersBackend
from guardlab.backends.memory import NoRoomError
from guardlab.backends.placement import Need, require_room_for_all
from guardlab.core.errors import InputError, spelling
from guardlab.core.protocols import Guard
from guardlab.guards.neural import NeuralGuard
from guardlab.runs.runner import Respondent
from guardlab.tasks.job import Job


def require_room(job: Job, *, download: bool) -> None:
    """Check each role's models that have not been checked. Without `download`, only if their files are at hand.

    A role with stored answers may need no weights, so it is left to the check that every load makes.
    """
    for role, respondent in job.task.respondents(job).items():
        models = _unloaded(respondent)
        if role in job.has_room or not models or not (download or all(it.checkpoint.is_at_hand for it in models)):
            continue
        job.has_room.add(role)
        try:
            with spelling({"backend": "judge.backend"} if role == "judge" else {}):
                require_room_for_all([_need(model) for model in models])
        except NoRoomError:
            for guard in (it for it in models if isinstance(it, NeuralGuard) and it.head == "causal"):
                with suppress(InputError):
                    guard.prepare([])  # its prompt, which it may only now get, is in the name of its cache
            if not job.runner.may_recall(respondent):
                raise
        except InputError:  # any other fault is told by the step that knows more about it
            continue


def _need(model: Any) -> tuple[Need, str]:
    head = model.head if isinstance(model, NeuralGuard) else "causal"
    return model.backend.need(model.checkpoint, head), model.backend.device


def _unloaded(respondent: Respondent[Any, Any]) -> list[Any]:
    """The models in it that would be loaded into this process, where they stay together."""
    models = _models_in(respondent, set())
    return [it for it in models if isinstance(it.backend, TransformersBackend) and not it.is_loaded]


def _models_in(holder: object, seen: set[int]) -> Iterator[NeuralGuard | LocalChatModel]:
    """It looks through attributes, so that a plugin's wrappers and chains need no method for this."""
    from guardlab.attacks.targets import Target  # it imports the HTTP client, which a gate has no need of

    if id(holder) in seen or not isinstance(holder, Respondent | Guard | Target | LocalChatModel):
        return
    seen.add(id(holder))  # a member may be held twice, or point back at its chain
    if isinstance(holder, NeuralGuard | LocalChatModel):
        yield holder
        return
    for value in vars(holder).values():
        members = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else [value]
        for member in members:
            yield from _models_in(member, seen)
