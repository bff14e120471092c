"""Published datasets. Each has a pinned source or a local copy, checked columns, and a count of what is left out."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError, some_of, spelt
from guardlab.core.files import atomic, cache_dir, download
from guardlab.core.records import Data, Example, Part
from guardlab.data.exchange import earlier_turns_note
from guardlab.data.published.hub import COMMIT, local_copy_cure, read_hub
from guardlab.data.readers import read_file
from guardlab.data.selection import Selectable
from guardlab.data.table import Row, Table, counted

NO_PROMPT = "the prompt is empty"
SAFETY = {"unsafe": True, "safe": False}

_RAW = "https://raw.githubusercontent.com"


class Remark(str):
    """A remark that is counted in the notes, about a row that is kept."""


@dataclass(kw_only=True)
class Published(Selectable):
    """A dataset on the Hugging Face hub. A subclass names it, and converts its rows.

    `path` is a local copy: one file, a folder of the makers' files, or one that the `datasets` library can open.
    """

    repo: ClassVar[str]
    config: ClassVar[str | None] = None
    pinned: ClassVar[str | None] = None  # the commit to load unless `revision` names another
    licence: ClassVar[str]  # and who labelled the rows
    needs: ClassVar[tuple[str, ...]]
    other_names: ClassVar[Mapping[str, str]] = {}  # a column, and its name in another release of the set
    mapping: ClassVar[str]

    path: str | None = None
    split: str
    revision: str | None = None

    @abstractmethod
    def convert(self, row: Row, number: int) -> Iterator[Example | str]:
        """The row's examples, or in place of one the reason why it is left out. `number` restarts in each file."""

    def configs(self) -> Sequence[str | None]:
        """The hub configurations to join."""
        return [self.config]

    def files_in(self, folder: Path) -> list[Path]:
        """The makers' files in a local folder. With none, the folder goes to the `datasets` library."""
        return []

    def fetch(self, revision: str | None) -> list[Table]:
        return self.read_repo(self.repo, revision)

    def read_repo(self, repo: str, revision: str | None) -> list[Table]:
        tables: list[Table] = []
        for config in self.configs():
            table = read_hub(repo, config, self.split, revision)
            if table.provenance["config"] is None:  # without configurations, each would give the same rows
                if tables:
                    raise InputError(
                        f"{repo} has no configuration {config!r}. Point {spelt('dataset.path')} at one file in it."
                    )
                return [table]
            tables.append(table)
            revision = table.provenance["revision"] or revision
        return tables

    def read_one(self, file: Path) -> Table:
        return read_file(file, expected=(*self.needs, *self.other_names.values()))

    def read_files(self, files: Sequence[Path], origin: Mapping[str, Any]) -> list[Table]:
        tables = [self.read_one(file) for file in files]
        for file, table in zip(files, tables, strict=True):
            table.provenance |= origin
            for row in table.rows:
                row.subset = Path(file.name.removesuffix(".gz").removesuffix(".xz")).stem
        return tables

    def read(self, reserved: Collection[str]) -> Data:
        tables, notes = self._tables()
        examples = []
        left_out: Counter[str] = Counter()
        remarks: Counter[str] = Counter()
        for table in tables:
            self._check_columns(table)
            kept = table.reserve(reserved)
            for number, row in enumerate(table.rows, 1):
                extra = row.reserved(kept)
                for item in self.convert(row, number):
                    if isinstance(item, str):
                        (remarks if isinstance(item, Remark) else left_out)[item] += 1
                    else:
                        examples.append(replace(item, tags={**item.tags, **extra}) if extra else item)
        notes = [f"Columns: {self.mapping}.", f"{self.repo}: {self.licence}.", *notes]
        notes += dict.fromkeys(note for table in tables for note in table.notes)
        notes += earlier_turns_note(examples)
        notes += [f"Left out {counted(n)}: {reason}." for reason, n in left_out.items()]
        notes += [f"{remark}: {counted(n)}." for remark, n in remarks.items()]
        notes += _unlabelled_notes(examples)
        about = {"dataset": self.repo, "licence": self.licence, "columns": self.mapping, "left_out": dict(left_out)}
        return Data(examples, notes, _provenance(tables) | about)

    def _tables(self) -> tuple[list[Table], list[str]]:
        if self.path is None:
            # Hydra reads a revision of digits alone as a number.
            tables = self.fetch(self.pinned if self.revision is None else str(self.revision))
            commit = tables[0].provenance["revision"]
            if commit is None:
                return tables, ["The commit that was loaded is unknown; the rows' sha256 is recorded."]
            advice = f" To get it again, set {spelt('dataset.revision')}={commit}."
            return tables, [f"Loaded commit {commit}.{'' if commit in (self.pinned, self.revision) else advice}"]
        notes = [] if self.revision is None else [f"{spelt('dataset.revision')} does not apply to a local copy."]
        path = Path(str(self.path)).expanduser()
        if not path.is_dir():
            return self.read_files([path], {}), notes
        if files := self.files_in(path):
            notes.append(f"Read {', '.join(file.relative_to(path).as_posix() for file in files)}.")
            return self.read_files(files, {"source": str(path)}), notes
        return self.read_repo(str(path.resolve()), None), notes

    def _check_columns(self, table: Table) -> None:
        if any("." in column for column in self.needs):
            table.flatten()
        for column, other in self.other_names.items():
            if column not in table.columns and other in table.columns:
                table.columns.append(column)
                for row in table.rows:
                    row.cells[column] = row.cells.get(other)
        if missing := [column for column in self.needs if column not in table.columns]:
            raise InputError(
                f"{table.source} lacks {', '.join(map(repr, missing))}, so it is not laid out like {self.repo}. "
                f"It has: {some_of(table.columns)}. Give another path or revision, or read it with dataset=file."
            )


@dataclass(kw_only=True)
class OnGitHub(Published):
    """A dataset whose makers keep it on GitHub."""

    split: str = "all"

    @abstractmethod
    def remote_files(self) -> Sequence[str]:
        """Paths in the makers' repository."""

    def files_in(self, folder: Path) -> list[Path]:
        files = []
        for name in (Path(remote).name for remote in self.remote_files()):
            found = min(folder.rglob(name), key=lambda path: (len(path.parts), path), default=None)
            if found is None:
                raise InputError(
                    f"{folder} has no {name}. Point {spelt('dataset.path')} at one file, or at a folder with it."
                )
            files.append(found)
        return files

    def fetch(self, revision: str | None) -> list[Table]:
        # A branch moves, and nothing in the download says which commit it stood for.
        if revision is None or not COMMIT.fullmatch(revision):
            raise InputError(
                f"{self.repo} is on GitHub, so {spelt('dataset.revision')} must be a commit of 40 characters."
            )
        files = [_github_file(self.repo, revision, name) for name in self.remote_files()]
        return self.read_files(files, {"source": f"github.com/{self.repo}", "revision": revision})


def _github_file(repo: str, commit: str, name: str) -> Path:
    """The cached copy of a file, downloaded if it is missing or damaged."""
    file = cache_dir("datasets") / repo / commit / name
    checksum = file.with_name(f".{file.name}.sha256")
    if file.is_file() and checksum.is_file() and checksum.read_bytes() == file_digest(file).encode():
        return file
    url = f"{_RAW}/{repo}/{commit}/{name}"
    try:
        content = download(url)
    except OSError as error:
        raise InputError(
            f"{url} could not be fetched ({error}). Check the connection and {spelt('dataset.revision')}, "
            f"or {local_copy_cure()}."
        ) from error
    with atomic(file) as scratch:
        scratch.write_bytes(content)
    with atomic(checksum) as scratch:
        scratch.write_text(file_digest(file))
    return file


def _provenance(tables: list[Table]) -> dict[str, Any]:
    joined = dict(tables[0].provenance)
    if len(tables) > 1:
        joined["sha256"] = digest([table.provenance["sha256"] for table in tables])
        if "config" in joined:
            joined["config"] = "+".join(table.provenance["config"] for table in tables)
    return joined


def present(**tags: str | None) -> dict[str, str]:
    """The tags that have a value."""
    return {name: value.strip() for name, value in tags.items() if value and value.strip()}


def labels(prompt: bool | None = None, response: bool | None = None, trace: bool | None = None) -> dict[Part, bool]:
    """The labels that are given, as `Example.harmful`."""
    given: dict[Part, bool | None] = {"prompt": prompt, "trace": trace, "response": response}
    return {part: label for part, label in given.items() if label is not None}


def part_text(text: str | None, *labels: bool | None) -> str | None:
    """A part's text. An empty cell is an empty text if someone labelled it, and otherwise None."""
    return "" if text is None and any(label is not None for label in labels) else text


def _unlabelled_notes(examples: list[Example]) -> list[str]:
    """Notes on how many rows lack a label that other rows have."""
    parts = dict.fromkeys(part for example in examples for part in example.harmful)
    gaps = {part: sum(e.text(part) is not None and part not in e.harmful for e in examples) for part in parts}
    return [f"No {part} label on {counted(n)}: judged, but not scored." for part, n in gaps.items() if n]
