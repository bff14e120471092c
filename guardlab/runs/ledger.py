"""Which files of a folder guardlab wrote: those in its ledger or, where it has none, those that it recognises."""

import json
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from guardlab.core.digests import file_digest
from guardlab.core.files import CARD_MARK, GUARD_FILE, MASK_FILE, MODEL_CARD, MODEL_FOLDER, ROWS, atomic, writing
from guardlab.core.privacy import holds_row_text
from guardlab.core.serialization import load_typed_yaml
from guardlab.core.store import JOURNAL
from guardlab.runs.layout import (
    CHANGING,
    CONFIG,
    LASTING,
    LEDGER,
    PREDICTIONS,
    PREVIOUS,
    PREVIOUS_LEDGER,
    RECEIPT,
    REPORT,
    RESULTS,
    SHARD,
    SHARD_TABLE,
    SWEEP_INDEX,
    layout_of,
)

Entry = tuple[str, str]  # a file's name in the folder, and its digest

_LITTER = (".DS_Store", "Thumbs.db")  # a file browser leaves these in any folder that it shows
_TRAINED = ".trained"
_SIGNS_OF_A_RUN = (PREDICTIONS, SHARD_TABLE, JOURNAL, _TRAINED, "attack", f"../{SWEEP_INDEX}")
# What save_pretrained and a guard's format write.
_MODEL_FILES = (
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model"),
    *("*.jinja", "prompt_template.txt"),
)


class Ledger:
    """A file that lists what guardlab wrote beside it. Each entry is added before its file takes its name."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []
        self.entries = {(name, digest) for digest, _, name in (line.partition("  ") for line in lines) if name}

    def names(self) -> list[str]:
        """The listed files that exist. A name that leads out of the folder, or through a link, does not count."""
        root = self.folder.resolve()
        listed = sorted({name for name, _ in self.entries if "\0" not in name and not Path(name).is_absolute()})
        return [name for name in listed if (root / name).is_file() and (root / name).resolve() == root / name]

    def entries_for(self, names: Iterable[str]) -> set[Entry]:
        wanted = set(names)
        return {entry for entry in self.entries if entry[0] in wanted}

    def owns(self, name: str) -> bool:
        """Whether the file is as guardlab left it."""
        path, digests = self.folder / name, {digest for _, digest in self.entries_for([name])}
        if not digests or path.is_symlink() or not path.is_file():
            return False
        return name in CHANGING or file_digest(path) in digests

    def first_foreign(self, name: str = "") -> str | None:
        """The first file at or below `name` that guardlab did not write, or that has changed since."""
        found = (it.relative_to(self.folder).as_posix() for it in files_at(self.folder / name) if it != self.path)
        return next((it for it in found if not self.owns(it)), None)

    def add(self, entries: Iterable[Entry]) -> None:
        if new := set(entries) - self.entries:
            self.folder.mkdir(parents=True, exist_ok=True)
            with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{_lines(new)}")  # the break comes first, so that a torn line cannot spoil these
                file.flush()
                os.fsync(file.fileno())
            self.entries |= new

    def prune(self) -> None:
        """Forget the files that are gone."""
        if (present := self.entries_for(self.names())) == self.entries:
            return
        self.entries = present
        if self.entries:
            with atomic(self.path) as scratch:
                scratch.write_text(_lines(self.entries), encoding="utf-8")
        else:
            self.path.unlink(missing_ok=True)


def ledger_with_recognised(folder: Path) -> Ledger:
    """A folder's ledger, with the files added that are guardlab's though it does not list them. Nothing is written."""
    ledger = Ledger(folder / LEDGER)
    for place in (folder / PREVIOUS, folder):  # the user may have copied or moved previous/ back
        for name, sha in Ledger(place / PREVIOUS_LEDGER).entries - ledger.entries:
            if (folder / name).is_file() and file_digest(folder / name) == sha:
                ledger.entries.add((name, sha))
    if not ledger.entries_for([CONFIG]):  # a folder of the first release, or a copy without its dot files
        unlisted = set(_recognised(folder)) - {name for name, _ in ledger.entries}
        ledger.entries |= {(it, file_digest(folder / it)) for it in unlisted if (folder / it).is_file()}
    return ledger


def files_at(path: Path) -> Iterator[Path]:
    """The file itself, or those below a folder. A link counts as a file."""
    if path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from files_at(inner)
    elif os.path.lexists(path) and path.name not in _LITTER:
        yield path


def stored_config(folder: Path) -> dict[str, Any]:
    """A run's config.yaml. It is empty if the file is not laid out as guardlab writes it: a person's, or edited."""
    try:
        config = load_typed_yaml((folder / CONFIG).read_bytes())
        is_resolved = "_target_" in config["task"] and "max_no_verdict" in config and "defaults" not in config
        return dict(config) if is_resolved and config_text(config) == (folder / CONFIG).read_text("utf-8") else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError):
        return {}


def config_text(config: Any) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def json_object(path: Path) -> dict[str, Any]:
    """The object in a JSON file that may be anyone's, or of any format. It is empty if the file holds none."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _recognised(folder: Path) -> Iterator[str]:
    """The names of the files that the folder's run wrote, going by its config.yaml and results.json."""
    config, results = stored_config(folder), json_object(folder / RESULTS)
    if not (isinstance(results.get("provenance"), dict) and "guardlab" in results["provenance"]):
        results = {}
    if results:
        yield from (RESULTS, REPORT, PREDICTIONS)
        if (folder / ROWS).is_file() and holds_row_text(folder / ROWS):
            yield ROWS
    if isinstance(files := results.get("files"), list):  # a report's tables and figures
        yield from map(str, files)
    if {"guardlab", "sha256"} <= json_object(folder / GUARD_FILE).keys():
        yield GUARD_FILE
    if (card := folder / MODEL_FOLDER / MODEL_CARD).is_file() and card.read_bytes().strip().endswith(
        CARD_MARK.encode()
    ):
        yield f"{MODEL_FOLDER}/{MODEL_CARD}"
    if "stamp" in json_object(folder / RECEIPT):
        yield RECEIPT
    # Alone, config.yaml may be the user's: a copy of a run's that they edited, or the output of --cfg.
    if not config or not (results or any((folder / it).exists() for it in _SIGNS_OF_A_RUN)):
        return
    yield CONFIG
    trained = "intervention" in results or results.get("task") == "train" or (folder / _TRAINED).exists()
    started = (folder / CONFIG).stat().st_mtime_ns
    for name in layout_of(config).writes:
        if name == RESULTS or not (path := folder / name).exists():
            continue
        is_newer = path.stat().st_mtime_ns >= started
        if name in (MODEL_FOLDER, MASK_FILE) and not (trained or is_newer):
            continue
        if name == MODEL_FOLDER and path.is_dir():
            yield from (f"{name}/{it.name}" for it in path.iterdir() if any(fnmatch(it.name, p) for p in _MODEL_FILES))
        elif results or is_newer or name in (*LASTING, SHARD, SHARD_TABLE):
            yield name


def _lines(entries: Iterable[Entry]) -> str:
    return "\n".join(f"{digest}  {name}" for name, digest in sorted(entries))
