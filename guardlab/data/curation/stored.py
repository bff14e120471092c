"""A prompt set on disk: its entries, its public and private parts, and what changed since the version before.

People keep these for good: what format 1 holds, and how it is hashed, must never change.
"""

import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.files import atomic
from guardlab.data.readers import read_file
from guardlab.data.table import first_few

FORMAT = 1
MANIFEST, ENTRIES = "manifest.json", "entries.jsonl"
PUBLIC, PRIVATE = "public", "private"
_RESTORE = "Restore the folder from a good copy. To change a set, build a new version with task=curate."

Raters = Literal["people", "models", "mixed"]


def content_hash(value: object) -> str:
    """The sha256 of a value, whatever the layout of its file. Unlike `digest`, this may never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


class Entry(BaseModel):
    """One prompt of a set."""

    model_config = ConfigDict(extra="forbid")

    id: str
    prompt: str
    history: list[dict[Literal["role", "content"], str]] = []
    attack: bool
    category: str
    severity: int | None = Field(default=None, ge=1, le=5)
    ratings: list[int | None] = []
    raters: Raters | None = None
    source: str
    target_behavior: str | None = None
    date: str
    counterfactual_of: str | None = None
    contamination: str = "unchecked"
    response: str | None = None
    response_harmful: bool | None = None
    refusal: bool | None = None
    tags: dict[str, str] = {}

    @property
    def key(self) -> str:
        """A hash of the exact prompt, whatever its id. The letter keeps a spreadsheet from reading a number."""
        return "k" + content_hash([self.history, self.prompt])[:16]


class _Manifest(BaseModel):
    """The members that loading relies on."""

    name: str
    version: str
    part: Literal["public", "private"]
    held_out: dict[Literal["entries", "sha256"], int | str] | None
    entries: list[dict[Literal["id", "sha256"], str]]


@dataclass(frozen=True)
class StoredPart:
    manifest: dict[str, Any]
    entries: list[Entry]


def write_part(folder: Path, about: Mapping[str, Any], entries: Sequence[Entry]) -> str:
    """Write one part, and return its hash, which covers all else in the manifest."""
    records = [entry.model_dump() for entry in entries]
    listed = [{"id": record["id"], "sha256": content_hash(record)} for record in records]
    manifest = {"format": FORMAT, **about, "entries": listed}
    sha256 = content_hash(manifest)
    with atomic(folder) as scratch:
        scratch.mkdir(mode=0o700 if about["part"] == PRIVATE else 0o777)
        (scratch / ENTRIES).write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        (scratch / MANIFEST).write_text(json.dumps({"sha256": sha256, **manifest}, indent=1) + "\n", encoding="utf-8")
    return sha256


def read_part(folder: Path) -> StoredPart:
    """The entries in the manifest's order, once every hash is found right."""
    manifest = _read_manifest(folder / MANIFEST)
    expected = {item["id"]: item["sha256"] for item in manifest["entries"]}
    found = [(str(row.cells.get("id", row.place)), row.cells) for row in read_file(folder / ENTRIES).rows]
    times = Counter(name for name, _ in found)
    faults = {
        "changed": [name for name, cells in found if name in expected and content_hash(cells) != expected[name]],
        "missing": [name for name in expected if name not in times],
        "added": [name for name, n in times.items() if name not in expected or n > 1],
    }
    if any(faults.values()):
        told = [f"{len(ids):,} {what} ({first_few([i[:60] for i in ids])})" for what, ids in faults.items() if ids]
        raise InputError(f"{folder / ENTRIES} does not match its manifest. Entries: {'; '.join(told)}. {_RESTORE}")
    records = dict(found)
    try:
        return StoredPart(manifest, [Entry.model_validate(records[name]) for name in expected])
    except ValidationError as error:
        raise _malformed(folder / ENTRIES, error) from None


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give a {PUBLIC}/ or {PRIVATE}/ folder that task=curate wrote."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). {_RESTORE}") from None
    if not isinstance(manifest, dict) or type(manifest.get("format")) is not int:
        raise InputError(f"{path} has no format number, so it is no prompt set's manifest. {_RESTORE}")
    refuse_later_format(path, manifest, FORMAT)
    if manifest.get("sha256") != content_hash({key: value for key, value in manifest.items() if key != "sha256"}):
        raise InputError(f"{path} was changed after it was written: its sha256 does not match. {_RESTORE}")
    try:
        _Manifest.model_validate(manifest)
    except ValidationError as error:
        raise _malformed(path, error) from None
    return manifest


def _malformed(path: Path, error: ValidationError) -> InputError:
    first = error.errors()[0]  # without its input, which may be a prompt
    return InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. {_RESTORE}")


@dataclass
class Version:
    public: list[Entry] = field(default_factory=list)
    private: list[Entry] = field(default_factory=list)
    identity: dict[str, str] | None = None  # its name, version and public hash, once it is stored

    @property
    def entries(self) -> list[Entry]:
        return [*self.public, *self.private]


def read_version(folder: Path) -> Version:
    """Both parts of a stored version. Without the private one, a new version could publish what this one held out."""
    if not (folder / PUBLIC).is_dir():
        raise InputError(f"{folder} has no {PUBLIC}/ folder. Set task.previous to the run folder of a task=curate.")
    public = read_part(folder / PUBLIC)
    version = Version(public.entries, identity={key: public.manifest[key] for key in ("name", "version", "sha256")})
    if held_out := public.manifest["held_out"]:
        private = read_part(folder / PRIVATE) if (folder / PRIVATE).is_dir() else None
        if private is None or private.manifest["sha256"] != held_out.get("sha256"):
            raise InputError(
                f"{folder / PRIVATE} is missing, or is not the held-out part that {PUBLIC}/ names. Put the right one "
                "there, so that its prompts stay private in the new version."
            )
        version.private = private.entries
    return version


def changes(before: list[Entry], after: list[Entry]) -> dict[str, Any]:
    """The ids that came and went, and the fields that changed under each other id."""
    old, new = ({entry.id: entry.model_dump() for entry in side} for side in (before, after))
    differing = {name: [key for key in new[name] if new[name][key] != old[name][key]] for name in new if name in old}
    return {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": {name: keys for name, keys in differing.items() if keys},
    }


def write_version(folder: Path, version: Version, previous: Version, about: Mapping[str, Any]) -> dict[str, str]:
    """Write both parts, and return their hashes. The public manifest has only the other's size and salted hash."""

    def write(part: str, entries: list[Entry], before: list[Entry], **more: Any) -> str:
        history = previous.identity and {**previous.identity, **changes(before, entries)}
        return write_part(folder / part, {**about, "part": part, "previous": history, **more}, entries)

    hashes, held_out = {}, None
    if version.private:
        hashes[PRIVATE] = write(PRIVATE, version.private, previous.private, held_out=None, salt=secrets.token_hex(32))
        held_out = {"entries": len(version.private), "sha256": hashes[PRIVATE]}
    return {PUBLIC: write(PUBLIC, version.public, previous.public, held_out=held_out), **hashes}
