"""From a request to command-line arguments. Each is the operator's, a name on the menu, a number or a job's folder."""

from collections.abc import Iterable
from itertools import combinations, product
from pathlib import Path

from guardlab.core.errors import suggest
from guardlab.server.menu import GROUPS, Menu, key_of
from guardlab.server.messages import CompareRequest, GateRequest, Record, Refusal, RunRequest
from guardlab.server.store import Store

_OPTIONS = {
    "limit": "dataset.limit",
    "seed": "seed",
    "long_input": "long_input",
    "on_no_verdict": "on_no_verdict",
    "parts": "parts",
    "screen": "task.screen",
}


class Commands:
    def __init__(self, menu: Menu, store: Store, share_text: bool) -> None:
        self._menu, self._store, self._share_text = menu, store, share_text

    def arguments(self, record: Record) -> list[str]:
        request, own = record.request, list(self._menu.always)
        if isinstance(request, CompareRequest):
            own += [f"task.runs=[{','.join(map(self._run_folder, request.runs))}]"]
        elif isinstance(request, GateRequest):
            _require("policy", request.policy, self._menu.policies)
            own += [f"task.run={self._run_folder(request.run)}"]
            own += [f"task.policy={_quoted(self._menu.policies[request.policy])}"]
            own += [f"task.baseline={self._run_folder(request.baseline)}"] if request.baseline else []
        else:
            own += self._run_arguments(request)
        logger = [] if any(_within(key_of(argument), "logger") for argument in own) else ["logger=none"]
        folder = _quoted(self._store.run_folder(record.id))
        return [f"task={request.task}", *own, *logger, "hydra.mode=RUN", f"hydra.run.dir={folder}"]

    def _run_arguments(self, request: RunRequest) -> list[str]:
        menu, given = self._menu, request.model_dump()
        sources = {}
        for name in request.presets:
            _require("preset", name, menu.presets)
            sources[f"the preset {name}"] = menu.presets[name]
        chosen = {group: given[group] for group in GROUPS if given.get(group) is not None}
        for group, name in chosen.items():
            _require(group, name, menu.choices[group])
        sources["the request"] = [f"{group}={name}" for group, name in chosen.items()]
        arguments = [argument for listed in sources.values() for argument in listed]
        sources = {"this server": menu.always} | sources
        _refuse_clashes(sources)

        setters = {key_of(argument): source for source, listed in sources.items() for argument in listed}
        for group in GROUPS:
            if group in menu.narrowed and group in given and group not in setters:
                raise Refusal(422, f"This server has no default {group}. Name one, or a preset that sets it.")
        options = {key: given[field] for field, key in _OPTIONS.items() if given.get(field) is not None}
        for key in options:
            if key in setters:
                raise Refusal(409, f"{key} is set by {setters[key]}. Leave it out of the request.")
        if request.limit and not self._share_text and "slice_by" not in setters:
            # A client could draw a sample in which a column that is no grouping, such as a `source` of users, is one.
            options["slice_by"] = []
        return arguments + [f"{key}={_written(value)}" for key, value in options.items()]

    def _run_folder(self, job_id: str) -> str:
        record = self._store.get(job_id)
        if not isinstance(record.request, RunRequest):
            raise Refusal(409, f"Job {job_id} is a {record.request.task}. Give the id of an evaluate or attack job.")
        if record.state != "done":
            raise Refusal(409, f"Job {job_id} is {record.state}. Give the id of one that is done.")
        return _quoted(self._store.run_folder(job_id))


def _require(kind: str, name: str, offered: Iterable[str]) -> None:
    if name not in (names := list(offered)):
        cure = suggest(name, names) if names else "Its operator can add one to task.menu."
        raise Refusal(422, f"This server offers no {kind} named {name!r}. {cure}")


def _refuse_clashes(sources: dict[str, list[str]]) -> None:
    """A component has one source, or a client could put a preset's URL, key or model under another choice."""
    for (first, ours), (second, theirs) in combinations(sources.items(), 2):
        for one, other in product(map(key_of, ours), map(key_of, theirs)):
            if _within(one, other) or _within(other, one):
                raise Refusal(409, f"{min(one, other, key=len)} is set by both {first} and {second}. Leave one out.")


def _within(key: str, parent: str) -> bool:
    return f"{key}.".startswith(f"{parent}.")


def _written(value: object) -> str:
    return f"[{','.join(value)}]" if isinstance(value, list) else str(value)


def _quoted(path: Path) -> str:
    return f'"{path}"'
