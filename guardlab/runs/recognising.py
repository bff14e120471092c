"""guardlab's files in a folder that has no ledger: an earlier release's, or a copy without its dot files."""

import json
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from guardlab.core.files import MASK_FILE, MODEL_FOLDER
from guardlab.core.strict_yaml import load_typed_yaml
from guardlab.runs import layout as names
from guardlab.runs.layout import CONFIG, LASTING, PREDICTIONS, RECEIPT, REPORT, RESULTS, layout_of

# What save_pretrained and a guard's format write.
_OF_A_MODEL = (
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model"),
    *("*.jinja", "prompt_template.txt"),
)


def recognised(folder: Path) -> Iterator[str]:
    """The names of the files that the folder's run wrote, going by its config.yaml and results.json."""
    config, results = stored_config(folder), json_object(folder / RESULTS)
    if not (isinstance(results.get("provenance"), dict) and "guardlab" in results["provenance"]):
        results = {}
    if results:
        yield from (RESULTS, REPORT, PREDICTIONS)
    if isinstance(files := results.get("files"), list):  # a report's tables and figures
        yield from map(str, files)
    if "stamp" in json_object(folder / RECEIPT):
        yield RECEIPT
    signs = (PREDICTIONS, names.SHARD_TABLE, names.JOURNAL, ".trained", "attack", f"../{names.SWEEP_INDEX}")
    # Alone, config.yaml may be the user's: a copy of a run's that they edited, or the output of --cfg.
    if not config or not (results or any((folder / it).exists() for it in signs)):
        return
    yield CONFIG
    trained = "intervention" in results or results.get("task") == "train" or (folder / ".trained").exists()
    started = (folder / CONFIG).stat().st_mtime_ns
    for name in layout_of(config).writes:
        path = folder / name
        is_weights = name in (MODEL_FOLDER, MASK_FILE)
        if name == RESULTS or not path.exists() or (is_weights and not trained and path.stat().st_mtime_ns < started):
            continue
        if name == MODEL_FOLDER and path.is_dir():
            yield from (f"{name}/{it.name}" for it in path.iterdir() if any(fnmatch(it.name, p) for p in _OF_A_MODEL))
        elif name in LASTING or results or path.stat().st_mtime_ns >= started or name.startswith("shard."):
            yield name


def stored_config(folder: Path) -> dict[str, Any]:
    """Empty unless config.yaml is a run's record. A file that a person wrote or edited is laid out otherwise."""
    try:
        config = load_typed_yaml((folder / CONFIG).read_bytes())
        is_resolved = "_target_" in config["task"] and "max_no_verdict" in config and "defaults" not in config
        return dict(config) if is_resolved and config_text(config) == (folder / CONFIG).read_text("utf-8") else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError):
        return {}


def config_text(config: Any) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def json_object(path: Path) -> dict[str, Any]:
    """Empty if the file is absent, or holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
