"""What of a stored results.json may be passed on. A stored run may have slices by any column, and a judge's words."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
import yaml

from guardlab.attacks.judges import ContainsJudge
from guardlab.core.groupings import PRIVATE_TAGS, is_known_tag
from guardlab.core.strict_yaml import load_typed_yaml
from guardlab.metrics.tags import holds_names, is_public, may_show, slice_sizes
from guardlab.runs.folder import CONFIG, PREDICTIONS, RESULTS
from guardlab.runs.table import TAG_PREFIX

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, yaml.YAMLError)


def shareable(results: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The results of a run or a gate, less what nobody asked to have shown."""
    provenance, source = results["provenance"], results
    if run := provenance.get("run"):  # a gate repeats the slices of the run that it read
        folder = Path(run["folder"])
        with suppress(*_UNREADABLE):
            source = json.loads((folder / RESULTS).read_bytes())
    slices = shareable_slices({**source, "slices": results["slices"]}, folder, _tags_and_texts(folder))
    return {**results, "provenance": shareable_provenance(provenance), "slices": slices}


def shareable_slices(results: Mapping[str, Any], folder: Path, table: pd.DataFrame) -> dict[str, Any]:
    """The slices that the run's `slice_by` named, and those that are made unasked."""
    public, asked = is_public(results["provenance"].get("dataset") or {}), _slice_by(folder)

    def is_grouping(tag: str) -> bool:
        if TAG_PREFIX + tag in table:
            return may_show(table, tag, public)
        # Without the rows, the slices' own names and sizes must do.
        return (public or is_known_tag(tag)) and holds_names(slice_sizes(results["slices"][tag]), public)

    kept = [tag for tag in results["slices"] if tag not in PRIVATE_TAGS and (tag in asked or is_grouping(tag))]
    return {tag: results["slices"][tag] for tag in kept}


def shareable_provenance(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """With a judge's words as their count and digest, so that it also equals that of any run with the same judge."""
    judge = provenance.get("judge") or {}
    if judge.get("name") == "contains" and isinstance(judge.get("words"), list):
        return {**provenance, "judge": judge | ContainsJudge(judge["words"]).describe()}
    return dict(provenance)


def _tags_and_texts(folder: Path) -> pd.DataFrame:
    with suppress(*_UNREADABLE):
        tags = [name for name in pq.read_schema(folder / PREDICTIONS).names if name.startswith(TAG_PREFIX)]
        return pd.read_parquet(folder / PREDICTIONS, columns=["example", "prompt", "text", *tags])
    return pd.DataFrame()


def _slice_by(folder: Path) -> list[str]:
    with suppress(*_UNREADABLE):
        asked = load_typed_yaml((folder / CONFIG).read_bytes())["slice_by"]
        return [asked] if isinstance(asked, str) else list(asked or ())
    return []
