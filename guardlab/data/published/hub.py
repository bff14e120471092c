"""Datasets on the Hugging Face hub, or in a folder laid out like one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, spelt, suggest
from guardlab.data.table import Row, Table, as_text

COMMIT = re.compile(r"[0-9a-f]{40}")


def local_copy_cure() -> str:
    return f"give a local copy with {spelt('dataset.path')}=FILE"


def read_hub(repo: str, config: str | None, split: str, revision: str | None) -> Table:
    """A split, or several joined with `+`. The provenance has the commit that was loaded."""
    import datasets

    local = Path(repo).is_absolute()
    with _plain_errors(repo):
        if local and _saved_to_disk(repo):
            splits, config = datasets.load_from_disk(repo), None
        else:
            # A plain folder of files has no named configurations.
            if local and config is not None and config not in datasets.get_dataset_config_names(repo):
                config = None
            splits = datasets.load_dataset(repo, config, revision=revision)

    parts = _chosen(splits, split, repo)
    commit = None if local else _loaded_commit(repo, revision, parts[0][1])
    return _table(repo, config, split, commit, [(name, part.to_list()) for name, part in parts])


def stream_hub(repo: str, split: str, revision: str | None, columns: Sequence[str], first: int | None) -> Table:
    """The first rows of a set that is too large to download. No other column is kept."""
    import datasets

    local = Path(repo).is_absolute()
    with _plain_errors(repo):
        if local and _saved_to_disk(repo):
            splits, commit = datasets.load_from_disk(repo), None
        else:
            builder = datasets.load_dataset_builder(repo, revision=revision)
            splits, commit = builder.as_streaming_dataset(), None if local else builder.hash
        if commit:
            _check_commit(repo, revision, commit)
        parts = []
        for name, part in _chosen(splits, split, repo):
            records = [{key: cells[key] for key in columns if key in cells} for cells in islice(part, first)]
            parts.append((name, records))
    return _table(repo, None, split, commit, parts)


def hub_folder(repo: str, pattern: str, revision: str | None) -> Path:
    """A folder with the matching files, named after their commit: for sets whose file names carry meaning."""
    from huggingface_hub import snapshot_download

    with _plain_errors(repo):
        return Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=pattern))


def _saved_to_disk(folder: str) -> bool:
    return any(Path(folder, marker).is_file() for marker in ("dataset_dict.json", "state.json"))


def _chosen(splits: Any, split: str, repo: str) -> list[tuple[str | None, Any]]:
    """The splits that `split` names, each with its name."""
    if not isinstance(splits, dict):  # one split, saved by itself
        return [(None if "+" in split else split, splits)]
    for name in split.split("+"):
        if name not in splits:
            raise InputError(f"{repo} has no split {name!r}. {suggest(name, map(str, splits))}")
    return [(name, splits[name]) for name in split.split("+")]


def _table(
    repo: str, config: str | None, split: str, commit: str | None, parts: list[tuple[str | None, list[dict[str, Any]]]]
) -> Table:
    rows = [
        Row(f"{repo} ({name or 'as saved'})", f"row {n}", cells, name, config)
        for name, records in parts
        for n, cells in enumerate(records, 1)
    ]
    columns = dict.fromkeys(column for _, records in parts for cells in records[:1] for column in cells)
    content = digest([digest([as_text(cell) for cell in row.cells.values()]) for row in rows])
    provenance = {"source": repo, "config": config, "split": split, "revision": commit, "sha256": content}
    return Table(repo, list(columns), rows, provenance=provenance)


def _loaded_commit(repo: str, revision: str | None, part: Any) -> str | None:
    """The commit of the loaded rows, which names the folder in which the library keeps them."""
    folders = (Path(file["filename"]).parent.name for file in part.cache_files)
    commit = next((name for name in folders if COMMIT.fullmatch(name)), None)
    if commit:
        _check_commit(repo, revision, commit)
    return commit


def _check_commit(repo: str, revision: str | None, commit: str) -> None:
    """Refuse another commit than was asked for. Offline, the library takes its newest cached copy of any revision."""
    from huggingface_hub import try_to_load_from_cache

    if revision is None or revision == commit:
        return
    if not COMMIT.fullmatch(revision):
        card = try_to_load_from_cache(repo, "README.md", revision=revision, repo_type="dataset")
        # Neither a path nor None: the revision was looked up, and has no card.
        if card is not None and (not isinstance(card, str) or Path(card).parent.name == commit):
            return
    raise InputError(
        f"{repo} at revision {revision} could not be fetched, and the newest cached copy is commit {commit}. "
        f"Connect to the hub, accept that copy with {spelt('dataset.revision')}={commit}, or {local_copy_cure()}."
    )


@contextmanager
def _plain_errors(repo: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the libraries pass on whatever their HTTP client and file parsers raise
        raise InputError(_explain(repo, error)) from error


def _explain(repo: str, error: Exception) -> str:
    from huggingface_hub.errors import GatedRepoError

    said = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
    if Path(repo).is_absolute():
        return (
            f"The folder {repo} cannot be read as a dataset ({said}). Point {spelt('dataset.path')} at one file in it."
        )
    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        return (
            f"{repo} is gated. Accept its terms at https://huggingface.co/datasets/{repo} and run `hf auth login`, "
            f"or {local_copy_cure()}."
        )
    return (
        f"{repo} could not be fetched from the Hugging Face hub ({said}). Check the connection and "
        f"{spelt('dataset.revision')}, run `hf auth login` if it is gated, or {local_copy_cure()}."
    )
