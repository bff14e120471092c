"""Which files of a folder guardlab wrote: a list of names and digests, added to before each file takes its name."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from guardlab.core.digests import file_digest
from guardlab.core.files import atomic
from guardlab.core.full_disk import writing
from guardlab.runs.layout import CHANGING

_LITTER = (".DS_Store", "Thumbs.db")  # a file browser leaves these in any folder that it shows


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []
        self.entries = {(name, digest) for digest, _, name in (line.partition("  ") for line in lines) if name}

    def names(self) -> list[str]:
        """The listed files that are there. A name that leads out of the folder, or through a link, is none of them."""
        root = self.folder.resolve()
        listed = sorted({name for name, _ in self.entries if "\0" not in name and not Path(name).is_absolute()})
        return [name for name in listed if (root / name).is_file() and (root / name).resolve() == root / name]

    def owns(self, name: str) -> bool:
        """Whether the file is as guardlab left it."""
        path, digests = self.folder / name, {digest for listed, digest in self.entries if listed == name}
        if not digests or path.is_symlink() or not path.is_file():
            return False
        return name in CHANGING or file_digest(path) in digests

    def first_foreign(self, name: str = "") -> str | None:
        """The first file at or below `name` that guardlab did not write, or that has changed since."""
        found = (it.relative_to(self.folder).as_posix() for it in files_at(self.folder / name) if it != self.path)
        return next((it for it in found if not self.owns(it)), None)

    def add(self, entries: Iterable[tuple[str, str]]) -> None:
        if new := set(entries) - self.entries:
            self.folder.mkdir(parents=True, exist_ok=True)
            with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{_text(new)}")  # the break comes first, so that a torn line cannot spoil these
                file.flush()
                os.fsync(file.fileno())
            self.entries |= new

    def of(self, names: Iterable[str]) -> set[tuple[str, str]]:
        wanted = set(names)
        return {entry for entry in self.entries if entry[0] in wanted}

    def tidy(self) -> None:
        """Forget the files that are gone."""
        if (present := self.of(self.names())) == self.entries:
            return
        self.entries = present
        if self.entries:
            with atomic(self.path) as scratch:
                scratch.write_text(_text(self.entries), encoding="utf-8")
        else:
            self.path.unlink(missing_ok=True)


def files_at(path: Path) -> Iterator[Path]:
    """The file itself, or those below a folder. A link counts as a file."""
    if path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from files_at(inner)
    elif os.path.lexists(path) and path.name not in _LITTER:
        yield path


def _text(entries: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{digest}  {name}" for name, digest in sorted(entries))
