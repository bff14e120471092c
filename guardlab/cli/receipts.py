"""A finished job's record of what it ran on. A sweep skips the job only while all of that is unchanged."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guardlab.cli import inputs
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import ExitCode
from guardlab.core.files import atomic, cache_dir

RECEIPT = "job.json"
_RESULTS, _SHARD = "results.json", "shard.json"
_RETRIED = (ExitCode.BAD_INPUT, ExitCode.BROKEN_RUN)
# A gate's waivers expire and its policy names more files; a choice composes guards that its config only names;
# the others are about the present moment.
_NEVER_SKIPPED = tuple(f"guardlab.tasks.{name}." for name in ("gate", "choose", "check", "download", "listing"))


class Receipt:
    """Made before the job runs, so that a file which changes under the job does not pass for the one that it read."""

    def __init__(self, config: Mapping[str, Any], folder: Path, sweep: Path) -> None:
        self._config = config
        self._folder = folder
        self._stamp: str | None = None
        afresh = not config["cache"] or config["task"]["_target_"].startswith(_NEVER_SKIPPED)
        if not (afresh or inputs.asks_unpinned_server(config)):
            files = inputs.named_files(config, [sweep, *_cache_root()])
            self._stamp = digest(inputs.installation(), repr(config), files)

    def redeem(self) -> ExitCode | None:
        """The job's exit code, or None if it must run. Its earlier results are then hidden from reports and merges."""
        if (code := self._finished()) is None:
            (self._folder / RECEIPT).unlink(missing_ok=True)
            for name in (_RESULTS, _SHARD):
                if (self._folder / name).is_file():
                    (self._folder / name).replace(self._folder / f".{name}.outdated")
        return code

    def _finished(self) -> ExitCode | None:
        try:
            kept = json.loads((self._folder / RECEIPT).read_bytes())
            unchanged = (
                self._stamp == kept["stamp"]
                and self._results_digest() == kept["results"]
                and all((self._folder / name).exists() for name in kept["outputs"])
                and all(file_digest(Path(path)) == value for path, value in kept["sources"].items())
                and all(inputs.function_digest(fn) == value for fn, value in kept["functions"].items())
            )
            return ExitCode(kept["code"]) if unchanged else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def issue(self, code: int, code_loaded: float) -> None:
        if self._stamp is None or code in _RETRIED or not self._folder.is_dir():
            return
        sources, functions = inputs.plugin_sources(self._config), self._function_digests()
        if not all(functions.values()) or any(path.stat().st_mtime > code_loaded for path in sources):
            return  # there is no telling which code ran
        kept = {
            "code": code,
            "stamp": self._stamp,
            "results": self._results_digest(),
            "outputs": sorted(it.name for it in self._folder.iterdir() if not it.name.startswith((".", "wandb"))),
            "sources": {str(path): file_digest(path) for path in sources},
            "functions": functions,
        }
        with atomic(self._folder / RECEIPT) as scratch:
            scratch.write_text(json.dumps(kept, indent=2) + "\n")

    def _results_digest(self) -> str | None:
        return file_digest(path) if (path := self._folder / _RESULTS).is_file() else None

    def _function_digests(self) -> dict[str, str | None]:
        """As the run recorded them: importing the user's code a second time could load a model again."""
        if not (wanted := inputs.functions(self._config)):
            return {}
        records = [json.loads(it.read_bytes()) for name in (_RESULTS, _SHARD) for it in self._folder.glob(name)]
        ran = {str(node["fn"]): node["source_sha256"] for node in inputs.mappings(records) if _is_function(node)}
        return {fn: ran.get(fn) for fn in wanted}


def _is_function(node: Mapping[str, Any]) -> bool:
    return "fn" in node and "source_sha256" in node


def _cache_root() -> list[Path]:
    try:
        return [cache_dir("")]
    except OSError:  # a run goes on without a cache
        return []
