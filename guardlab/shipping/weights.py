"""The files that a saved guard needs: where they are, that they are unchanged, and whether they could run code."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import ModelFiles
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.limits import too_deep
from guardlab.report.figures import as_text
from guardlab.runs.layout import is_previous
from guardlab.runs.ledger import json_object

Place = dict[str, Any]  # `sha256` by file name, with `hub` and `commit`, or `path` from the run and perhaps `was_at`

_COPIES = "weights"  # in a run folder: the user's copies of what lay outside it
# In a config, these have transformers or PEFT import a module, fetch a kernel or read other weights.
_LEADS_ELSEWHERE = ("megatron_config", "transformers_weights", "configuration_files")
_BUILT_IN = re.compile(r"eager|sdpa|grouped_mm|batched_mm")


def place_of(held: ModelFiles | Path, run: Path) -> Place:
    sha256 = digests(held)
    if isinstance(held, ModelFiles) and held.commit:
        return {"hub": held.name, "commit": held.commit, "sha256": sha256}
    return {**_paths(held if isinstance(held, Path) else held.folder, run), "sha256": sha256}


def moved(place: Place, source: Path, run: Path) -> Place:
    """A place of the run `source`, as another run names it."""
    return place if "hub" in place else {**_paths(find(place, source), run), "sha256": place["sha256"]}


def _paths(path: Path, run: Path) -> dict[str, str]:
    path, run = path.parent.resolve() / path.name if path.is_file() else path.resolve(), run.resolve()
    if path.is_relative_to(run):
        return {"path": path.relative_to(run).as_posix()}
    with suppress(ValueError):  # on another drive
        return {"path": Path(os.path.relpath(path, run)).as_posix(), "was_at": str(path)}
    return {"path": str(path), "was_at": str(path)}


def digests(held: ModelFiles | Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in ([held] if isinstance(held, Path) else held.files)}


def candidates(place: Place, run: Path) -> list[Path]:
    """Where a local place may be now. Results that a rerun set aside have their weights beside them, or above."""
    if "hub" in place:
        return []
    bases = [run, run.parent] if is_previous(run) else [run]
    paths = [base / place["path"] for base in bases]
    if "was_at" in place:
        paths = [*(base / _copy_name(place) for base in bases), *paths, Path(place["was_at"])]
    return paths


def find(place: Place, run: Path) -> Path:
    """The file or folder that still holds the place's files as they were measured."""
    changed = []
    for path in filter(os.path.exists, candidates(place, run)):
        files = {name: path / name if path.is_dir() else path for name in place["sha256"]}
        odd = [it for name, it in files.items() if not it.is_file() or file_digest(it) != place["sha256"][name]]
        if not odd:
            return path.resolve() if path.is_dir() else path
        changed += odd
    if changed:
        raise other_files(changed[0], run)
    if "was_at" not in place:
        raise InputError(f"The guard of {run} needs {as_text(run / place['path'])}. Copy the whole run folder.")
    raise InputError(
        f"The guard of {run} needs {as_text(place['was_at'])}, which lay outside the run and is not here. "
        f"Copy it to {as_text(run / _copy_name(place))}."
    )


def _copy_name(place: Place) -> Path:
    return Path(_COPIES, digest(place["sha256"])[:12], Path(place["was_at"]).name)


def require_same(held: ModelFiles, measured: Mapping[str, str], run: object) -> None:
    """Refuse any other set of files. One more, such as a chat template, may change the verdicts too."""
    if odd := digests(held).items() ^ measured.items():
        raise other_files(held.folder / min(odd)[0], run)


def other_files(path: Path, run: object) -> InputError:
    return InputError(
        f"{as_text(path)} was changed, added or removed after the guard of {run} was measured. "
        "Restore it, or evaluate the guard as it is now and load that run."
    )


def ways_to_run_code(held: ModelFiles) -> Iterator[str]:
    """What in a checkpoint or an adapter could make its loader run code. `auto_map` cannot: it is never followed."""
    weights = [path.name for path in held.weight_files]
    if not all(name.endswith(".safetensors") for name in weights):
        yield "its weights are a pickle"
    for path in held.files:
        if path.name.endswith(".safetensors.index.json"):
            shards = json_object(path).get("weight_map")
            if not isinstance(shards, dict) or any(name not in weights for name in shards.values()):
                yield f"its {path.name} names other files than its weights"
        elif path.name in ("config.json", "adapter_config.json", "generation_config.json"):
            if too_deep(config := json_object(path)) or not config:
                yield f"its {path.name} cannot be checked"
            else:
                yield from (f"its {path.name} sets {key}" for key in _risky_keys(config))
    if (held.folder / "config.json").exists() and (held.folder / "adapter_config.json").exists():
        yield "it holds both a model and an adapter"


def _risky_keys(config: Any) -> Iterator[str]:
    for key, value in config.items() if isinstance(config, dict) else enumerate(config):
        names_kernel = re.search("(attn|experts)_implementation", str(key)) and not isinstance(value, bool)
        if value and (key in _LEADS_ELSEWHERE or (names_kernel and not _BUILT_IN.fullmatch(str(value)))):
            yield str(key)
        elif isinstance(value, dict | list):
            yield from _risky_keys(value)
