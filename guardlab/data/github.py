"""Datasets whose makers keep them on GitHub."""

import os
import urllib.request
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from guardlab.core.digests import file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic, cache_dir
from guardlab.data.hub import COMMIT, LOCAL_COPY
from guardlab.data.published import Published
from guardlab.data.table import Table

_RAW = "https://raw.githubusercontent.com"


@dataclass(kw_only=True)
class OnGitHub(Published):
    split: str = "all"

    @abstractmethod
    def remote_files(self) -> Sequence[str]:
        """Paths in the makers' repository."""

    def files_in(self, folder: Path) -> list[Path]:
        files = []
        for name in (Path(remote).name for remote in self.remote_files()):
            found = min(folder.rglob(name), key=lambda path: (len(path.parts), path), default=None)
            if found is None:
                raise InputError(f"{folder} has no {name}. Point dataset.path at one file, or at a folder with it.")
            files.append(found)
        return files

    def fetch(self, revision: str | None) -> list[Table]:
        # A branch moves, and nothing in the download says which commit it stood for.
        if revision is None or not COMMIT.fullmatch(revision):
            raise InputError(f"{self.repo} is on GitHub, so dataset.revision must be a commit of 40 characters.")
        files = [_download(self.repo, revision, name) for name in self.remote_files()]
        return self.read_files(files, {"source": f"github.com/{self.repo}", "revision": revision})


def _download(repo: str, commit: str, name: str) -> Path:
    file = cache_dir("datasets") / repo / commit / name
    checksum = file.with_name(f".{file.name}.sha256")  # a file from an earlier version has none
    if file.is_file() and (not checksum.is_file() or checksum.read_bytes() == file_digest(file).encode()):
        return file
    url = f"{_RAW}/{repo}/{commit}/{name}"
    try:
        if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            raise OSError("HF_HUB_OFFLINE is set")
        with urllib.request.urlopen(url, timeout=60) as reply:
            content = reply.read()  # in one piece, so that a cut-off reply is an error
    except (OSError, HTTPException) as error:
        raise InputError(
            f"{url} could not be fetched ({error}). Check the connection and dataset.revision, or {LOCAL_COPY}."
        ) from error
    with atomic(file) as scratch:
        scratch.write_bytes(content)
        with atomic(checksum) as first:
            first.write_text(file_digest(scratch))
    return file
