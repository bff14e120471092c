"""The search path for configs, and the catalog of the choices on it. The config tree is the registry."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType

from guardlab.core.files import CONF, INSTALLED

OVERLAYS = ("experiments", "multirun")
OVERLAY_ROOT = CONF if INSTALLED else CONF.parent  # the wheel holds them inside conf/, a checkout beside it

# Group -> choice -> description.
Catalog = Mapping[str, Mapping[str, str]]


class Source(NamedTuple):
    """One entry of Hydra's search path."""

    provider: str
    scheme: str
    path: str


BUILT_IN = (Source("hydra", "pkg", "hydra.conf"), Source("main", "file", str(CONF)), Source("schema", "structured", ""))


class OverlaySource(FileConfigSource):
    """A checkout's experiments/ and multirun/, without its other folders turning into config groups."""

    @staticmethod
    def scheme() -> str:
        return "overlays"

    def is_group(self, config_path: str) -> bool:
        return config_path.split("/")[0] in ("", *OVERLAYS) and super().is_group(config_path)

    def is_config(self, config_path: str) -> bool:
        return config_path.split("/")[0] in OVERLAYS and super().is_config(config_path)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return super().list(config_path, results_filter) if self.is_group(config_path) else []


def search_path(config_dir: str | None = None) -> tuple[Source, ...]:
    """The command line's sources: our configs, then those of installed plugins, then the user's `--config-dir`."""
    path = create_config_search_path(f"file://{CONF}")
    last = SearchPathQuery(provider="schema")
    if not INSTALLED:
        path.prepend("overlays", f"{OverlaySource.scheme()}://{OVERLAY_ROOT}", anchor=last)
    if config_dir is not None:
        path.prepend("command-line", f"file://{Path(config_dir).expanduser().resolve()}", anchor=last)
    urls = ((it.provider, it.path if "://" in it.path else f"file://{it.path}") for it in path.get_path())
    return tuple(Source(provider, *url.split("://", 1)) for provider, url in urls)


def read_catalog(sources: Iterable[tuple[str, str]]) -> Catalog:
    """The configs under each (scheme, path), described. As in Hydra, the first of two with one name wins."""
    catalog: dict[str, dict[str, str]] = {}
    for scheme, path in sources:
        for group in _groups(scheme, path):
            for name, file in _configs(group):
                catalog.setdefault(group.name, {}).setdefault(name, _description(file))
    return {group: dict(sorted(catalog[group].items())) for group in sorted(catalog)}


def _groups(scheme: str, path: str) -> list[Traversable]:
    root: Traversable
    if scheme == "pkg":
        try:
            root = resources.files(path.replace("/", "."))
        except ImportError:
            return []
    elif scheme in ("file", OverlaySource.scheme()) and Path(path).is_dir():
        root = Path(path)
    else:
        return []
    groups = [child for child in root.iterdir() if child.is_dir() and child.name != "hydra" and _is_public(child)]
    return [group for group in groups if scheme != OverlaySource.scheme() or group.name in OVERLAYS]


def _configs(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for child in filter(_is_public, folder.iterdir()):
        if child.is_dir():
            yield from _configs(child, f"{prefix}{child.name}/")
        elif child.name.endswith(".yaml"):
            yield prefix + child.name.removesuffix(".yaml"), child


def _is_public(entry: Traversable) -> bool:
    return not entry.name.startswith(("_", "."))


def _description(file: Traversable) -> str:
    """The comment that opens the file, after any `# @package` line. A `# Gives:` comment follows on a second line."""
    text = file.read_bytes().decode("utf-8-sig", "replace")
    found = re.match(r"\s*(?:#\s*@package.*\s*)?#(?!\s*(?:@|Gives:))(.*)", text)
    gives = re.search(r"^#\s*Gives:(.*)", text, re.MULTILINE)
    return (found[1].strip() if found else "") + (f"\n{gives[1].strip()}" if gives else "")
