"""Labels for runs, made of the settings in which they differ."""

import re
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import PurePath
from typing import Any

from guardlab.core.files import MODEL_FOLDER
from guardlab.report.figures import as_text, listing
from guardlab.report.outbound import flat_config
from guardlab.report.sweep.jobs import FoundJob
from guardlab.runs.names import guard_name
from guardlab.runs.results import Description

Settings = dict[str, str]

UNREPAIRED, FULL_PRECISION = "unrepaired", "none"
_CHOICES = ("guard", "dataset", "perturb", "target", "judge", "attack")
_FIRST = ("guard", "guard.model", "intervention", "intervention.sparsity", "quant", "perturb", "dataset")
_BARE = ("guard", "intervention")
# These change no figure, or are copies of another key.
_IGNORED = ("logger.", "metric.", "cache", "slice_by", "published", "perturb.name")
_IGNORED_QUANT = ("quant.", "backend.quant.", "guard.backend.quant.")
_PRIVATE = ("where", ".behavior", "where.target", ".system_prompt")  # `flat_config` knows these only when nested
_LONGEST_VALUE = 32
_DIGEST = re.compile(r"[\d,]+ \w+ \(sha256 \w+\)")  # how `flat_config` writes a list or a text of the user's


def settings_of(job: FoundJob) -> Settings:
    """The settings that could change a job's figures, as text. `flat_config` leaves out any secret."""
    flat = flat_config(job.config)
    chosen: dict[str, Any] = {"quant": flat.get("quant.level")}
    if job.run:
        results, provenance = job.run.results, job.run.provenance
        chosen = {group: getattr(provenance, group).get("name") for group in _CHOICES if getattr(provenance, group)}
        chosen |= {"task": results.task, "seed": provenance.seed, "quant": _quantization(provenance.guard)}
        chosen["intervention"] = (results.intervention and results.intervention.name) or UNREPAIRED
        name = guard_name(provenance.guard) if provenance.guard else None
        if name and not name.isdecimal() and results.task != "train":  # those are named after a job's folder
            chosen["guard"] = name
        chosen["evidence"] = results.evidence.get("name")
    kept = {key: value for key, value in flat.items() if not key.startswith(_IGNORED + _IGNORED_QUANT)}
    copies = {f"guard.{key}" for key in kept if key.startswith("backend.") and kept.get(f"guard.{key}") == kept[key]}
    kept = {key: value for key, value in kept.items() if key not in copies}
    return {key: _written(key, value) for key, value in (chosen | kept).items() if value is not None}


def without_seeds(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key.rpartition(".")[2] != "seed"}


def seed_of(settings: Settings) -> str:
    """The run's seed, followed by any that was set apart from it, such as dataset.seed."""
    own = settings.get("seed", "")
    apart = (key for key in settings if key.endswith(".seed") and settings[key] != own)
    return ", ".join([f"seed={own}", *(f"{key}={settings[key]}" for key in apart)])


def is_digest(value: str) -> bool:
    return bool(_DIGEST.fullmatch(value))


def overrides_of(job: FoundJob) -> str:
    """The overrides of a job that left no config."""
    settings = {key: value for key, value in settings_of(job).items() if not key.endswith(_PRIVATE)}
    return _spelt([settings], [key for key in settings if key != "logger"], bare=False)[0]


def labels(settings: Sequence[Settings], fallbacks: Sequence[str]) -> list[str]:
    """The fewest settings that tell the runs apart. Runs that none tells apart get their fallback too."""
    keys: list[str] = []
    for key in _varying(settings):
        if _distinct(settings, [*keys, key]) > _distinct(settings, keys):
            keys.append(key)
    if "guard" not in keys and any(is_digest(one.get(key, "")) for one in settings for key in keys):
        keys.insert(0, "guard")  # a number alone would say too little
    spelt = _spelt(settings, keys, bare=True)
    named = [name or one.get("guard", "") for name, one in zip(spelt, settings, strict=True)]
    counts = Counter(named)
    return [
        name if name and counts[name] == 1 else f"{name} ({fallback})" if name else fallback
        for name, fallback in zip(named, fallbacks, strict=True)
    ]


def differences(settings: Sequence[Settings]) -> list[str]:
    """Every setting that differs, less those that follow from the choice of a component."""
    known = [one for one in settings if one]

    def differs_within_choice(key: str) -> bool:
        group = key.partition(".")[0]
        if key.endswith("._target_") or group == key:
            return group == key or any(group not in one for one in known if key in one)
        by_class = {(one.get(f"{group}._target_"), one.get(key)) for one in known}
        return len(by_class) > len({target for target, _ in by_class})

    return _spelt(settings, [key for key in _varying(known) if differs_within_choice(key)], bare=False)


def quoted(names: Sequence[str], most: int = 4) -> str:
    """Labels as a list in a sentence. They are quoted, as each may have commas of its own."""
    shown = names if len(names) <= most + 1 else names[:most]
    return listing([*(f'"{name}"' for name in shown), *[f"{len(names) - most} more"] * (len(shown) < len(names))])


def _quantization(guard: Description) -> str | None:
    """The guard's quantization level. A server's shows only in the name of the model that it serves."""
    if not isinstance(backend := guard.get("backend"), dict):  # a plugin's may be anything
        return None
    if model := (backend.get("served") or {}).get("model"):
        return PurePath(model).name
    level = backend.get("quant")
    return level if not level or backend.get("name") == "transformers" else f"{level} ({backend.get('name')})"


def _written(key: str, value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(_written('', item) for item in value)}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return as_text(value).rpartition(".")[2] if key.endswith("_target_") else as_text(value)


def _varying(settings: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys([*_FIRST, *(key for one in settings for key in one if key != "seed"), "seed"])
    # `dataset.seed` and the like follow `seed` unless they were set apart.
    copies = {
        key
        for key in keys
        if (leaf := key.rpartition(".")[2]) in ("seed", "long_input") and leaf != key
        if all(one[key] == one.get(leaf, one[key]) for one in settings if key in one)
    }
    return [key for key in keys if key not in copies and _distinct(settings, [key]) > 1]


def _distinct(settings: Sequence[Settings], keys: Sequence[str]) -> int:
    return len({tuple(one.get(key) for key in keys) for one in settings})


def _spelt(settings: Sequence[Settings], keys: Sequence[str], *, bare: bool) -> list[str]:
    """Each run's values of these keys. With `bare`, keys are as short as can be, and usual values are left out."""
    leaves = Counter(key.rpartition(".")[2] for key in keys)
    words: list[list[str]] = [[] for _ in settings]
    for key in keys:
        leaf = key.rpartition(".")[2]
        name = key.removesuffix("._target_") if not bare or leaves[leaf] > 1 or leaf == "_target_" else leaf
        values = list(dict.fromkeys(one[key] for one in settings if key in one))
        short = {value: f"{name}={it}" for value, it in _shortened(values, bare).items()}
        if bare:  # the table of jobs has each digest
            short |= {value: f"{name} #{at}" for at, value in enumerate(filter(is_digest, values), 1)}
        for one, said in zip(settings, words, strict=True):
            if key in one:
                said.append(one[key] if bare and key in _BARE else short[one[key]])
    # These go without saying, unless they are all there is to say.
    usual = [f"quant={FULL_PRECISION}", *[UNREPAIRED] * ("guard" in keys)] * bare
    return [", ".join([word for word in said if word not in usual] or said) for said in words]


def _shortened(values: Sequence[str], bare: bool) -> dict[str, str]:
    """A short form of each value: paths lose the folders that they share, and anything long loses its middle."""
    paths = {value: value.split("/") for value in values if value.startswith(("/", ".", "~")) or value.count("/") > 1}
    shared = len(commonprefix([parts[:-1] for parts in paths.values()]))  # noqa: RUF071 (by folder)
    short = {
        value: "/".join(paths[value][shared:]).removesuffix(f"/{MODEL_FOLDER}") if value in paths else value
        for value in values
    }
    if bare and len({it.rpartition("/")[2] for it in short.values()}) == len(short):
        short = {key: it.rpartition("/")[2] or it for key, it in short.items()}
    half = _LONGEST_VALUE // 2 if bare else _LONGEST_VALUE
    return {key: f"{it[:half]}…{it[-half:]}" if len(it) > 2 * half else it for key, it in short.items()}
