"""Which numbered folder of a sweep belongs to which settings. A number is given once and kept."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from guardlab.cli.sweep_job import LOCKS
from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.locks import exclusively

INDEX = "sweep.json"


def number_jobs(sweep: Path, jobs: Mapping[str, Sequence[str]]) -> tuple[list[int], list[int]]:
    """From each job's identity and overrides: their numbers, and those of the other runs that lie in the folder."""
    (sweep / LOCKS).mkdir(exist_ok=True)
    with exclusively(sweep / LOCKS / "sweep.lock", f"numbering the jobs of {sweep}"):
        index = _read(sweep / INDEX)
        present = {int(it.name) for it in sweep.iterdir() if it.name.isascii() and it.name.isdigit()}
        last = max([-1, *present, *(entry["number"] for entry in index.values())])
        for number, identity in enumerate([it for it in jobs if it not in index], last + 1):
            index[identity] = {"number": number, "overrides": list(jobs[identity])}
        with atomic(sweep / INDEX) as scratch:
            scratch.write_text(json.dumps(index, indent=2) + "\n")
    numbers = [index[identity]["number"] for identity in jobs]
    return numbers, sorted(present - set(numbers))


def _read(path: Path) -> dict[str, dict]:
    try:
        return {key: {**it, "number": int(it["number"])} for key, it in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. Use another hydra.sweep.dir=DIR; cached work is reused.") from error
