"""The files and folders that a config names, under any key, so that a plugin's count too."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

# Under another key, a bare word that is also a folder's name is a coincidence: dataset.split=test beside test/.
_FOLDER_KEYS = (
    *("path", "folder", "model", "adapter", "mask", "like", "calibration", "tokenizer", "index_tokenizer"),
    *("run", "runs", "baseline", "previous", "plan", "sweep"),
)


def named_paths(value: Any, key: str = "", *, any_key: bool = False) -> Iterator[tuple[str, Path]]:
    """Each existing path in a config, with its dotted key. With `any_key`, every word may name a folder."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from named_paths(item, f"{key}.{name}".lstrip("."), any_key=any_key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_paths(item, key, any_key=any_key)
    elif isinstance(value, str | os.PathLike) and (text := str(value)):
        spelt_as_path = Path(text).name != text and bool(text.strip("./~"))  # "/" alone is more likely a separator
        with suppress(OSError, ValueError, RuntimeError):  # text that cannot be a path
            path = Path(text).expanduser()
            if path.is_file() or (path.is_dir() and (any_key or spelt_as_path or key.split(".")[-1] in _FOLDER_KEYS)):
                yield key, path
