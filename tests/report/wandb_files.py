"""Reads offline W&B runs back from their .wandb files, for which the client has no public reader."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

# A LevelDB log: a file header, then blocks of chunks. A record that crosses a block's end is split into chunks.
FILE_HEADER = 7
BLOCK = 32768
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, kind
WHOLE, LAST = 1, 4


@dataclass
class LoggedRun:
    path: Path
    id: str = ""
    project: str = ""
    entity: str = ""
    group: str = ""
    name: str = ""
    job_type: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    exit_code: int | None = None  # None if the run was never finished
    kinds: set = field(default_factory=set)
    artifacts: list = field(default_factory=list)  # (type, names of its files)

    def table(self, key):
        """The rows of a logged table, or with `KEY_table` those behind a plot."""
        (path,) = (self.path.parent / "files/media/table").glob(f"{key}_[0-9]*.table.json")
        table = json.loads(path.read_bytes())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def read_runs(folder):
    """Every offline run under a folder."""
    return [_read(path) for path in sorted(Path(folder).glob("**/offline-run-*/run-*.wandb"))]


def read_run(folder):
    """The one offline run under a folder."""
    (run,) = read_runs(folder)
    return run


def records(path):
    data = Path(path).read_bytes()
    offset, chunks = FILE_HEADER, []
    while offset + CHUNK_HEADER.size <= len(data):
        room = BLOCK - offset % BLOCK
        if room < CHUNK_HEADER.size:
            offset += room
            continue
        _, length, kind = CHUNK_HEADER.unpack_from(data, offset)
        start = offset + CHUNK_HEADER.size
        offset = start + length
        chunks.append(data[start:offset])
        if kind in (WHOLE, LAST):
            yield Record.FromString(b"".join(chunks))
            chunks = []


def _read(path):
    run = LoggedRun(path)
    for record in records(path):
        kind = record.WhichOneof("record_type")
        run.kinds.add(kind)
        if kind == "run":
            start = record.run
            run.id, run.project, run.entity, run.group = start.run_id, start.project, start.entity, start.run_group
            run.name, run.job_type = start.display_name, start.job_type
            run.tags = list(start.tags)
            run.config |= _values(start.config.update)
        elif kind == "config":
            run.config |= _values(record.config.update)
        elif kind == "summary":
            run.summary |= _values(record.summary.update)
        elif kind == "history":
            run.history.append(_values(record.history.item))
        elif kind == "artifact":
            run.artifacts.append((record.artifact.type, [entry.path for entry in record.artifact.manifest.contents]))
        elif kind == "exit":
            run.exit_code = record.exit.exit_code
    return run


def _values(items):
    """The items by name, without W&B's own bookkeeping."""
    named = {item.key or ".".join(item.nested_key): item.value_json for item in items}
    return {name: json.loads(value) for name, value in named.items() if not name.startswith("_")}
