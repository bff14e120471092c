"""What a job's result depends on besides its config: the files that the config names, servers, and code."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest, file_digest

_FOLDER_KEYS = ("path", "folder", "model", "adapter")
_LIBRARIES = ("torch", "transformers", "tokenizers", "torchao", "bitsandbytes", "vllm", "sentencex")


@cache
def installation() -> str:
    """guardlab's own files, which change in a checkout while its version stays, and the libraries behind a verdict."""
    package = Path(__file__).parents[1]
    files = (it for it in sorted(package.rglob("[!.]*")) if it.is_file() and "__pycache__" not in it.parts)
    versions = {name: [it.version for it in metadata.distributions(name=name)][:1] for name in _LIBRARIES}
    return digest({it.relative_to(package).as_posix(): file_digest(it) for it in files}, versions)


def mappings(value: Any) -> Iterator[Mapping[str, Any]]:
    """Every mapping in a JSON value, at any depth."""
    if isinstance(value, Mapping):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from mappings(item)


def named_files(config: Mapping[str, Any], outputs: Collection[Path]) -> dict[str, str]:
    """A digest of each file or folder that any value names, so that a plugin's keys count too."""
    found = {}
    for node in mappings({key: value for key, value in config.items() if key != "logger"}):
        for key, value in node.items():
            for text in value if isinstance(value, list) else [value]:
                # Under another key, "/" or "." is more likely a separator than a folder.
                if isinstance(text, str) and text and (key in _FOLDER_KEYS or text.strip("./~")):
                    with suppress(OSError, ValueError, RuntimeError):  # text that cannot be a path
                        path = Path(text).expanduser()
                        if path.is_file():
                            found[text] = file_digest(path)
                        elif path.is_dir():
                            found[text] = digest(list(_listing(path, {it.resolve() for it in outputs})))
    return found


def _listing(folder: Path, passed: set[Path]) -> Iterator[tuple[str, int, int, int]]:
    """Sizes and times, as reading every weight would take a login node minutes."""
    passed.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        with suppress(OSError):  # the job cannot read it either
            if not path.is_dir():
                stat = path.stat()
                yield os.fspath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            elif path.resolve() not in passed:
                yield from _listing(path, passed)


def asks_unpinned_server(config: Mapping[str, Any]) -> bool:
    """What answers at an address may change unseen, unless the user names its revision."""
    return any(node.get("url") and not node.get("revision") for node in mappings(config))


def runs_own_code(config: Mapping[str, Any]) -> bool:
    """A user's function or component may read any file, so nothing shows that it would answer as before."""
    return any(
        isinstance(node.get("fn"), str) or not str(node.get("_target_", "guardlab.")).startswith("guardlab.")
        for node in mappings({key: value for key, value in config.items() if key != "logger"})
    )
