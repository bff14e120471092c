"""Build a run's guard from its guard.json, which may be a stranger's. Its config.yaml is never read."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Backend
from guardlab.backends.quantization import Quantization
from guardlab.backends.vllm import VllmBackend
from guardlab.config.schema import check_and_build
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, spelling, spelt
from guardlab.core.files import GUARD_FILE
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS
from guardlab.core.serialization import to_jsonable
from guardlab.formats.qwen3guard_stream import Qwen3GuardStream
from guardlab.formats.user_policy import Verbatim
from guardlab.guards.chain import SLOTS
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.neural import NeuralGuard
from guardlab.guards.python import PythonGuard
from guardlab.guards.saved import SavedGuard
from guardlab.guards.windowed import Calibrated, Calibration, Windowed, WindowShape
from guardlab.guards.wrappers import Decoded
from guardlab.perturb.decoding import Decoder
from guardlab.report.figures import as_text
from guardlab.runs.layout import RESULTS
from guardlab.runs.ledger import json_object
from guardlab.shipping.manifest import FORMATS, GUARDS, HOSTED, Node, read_manifest
from guardlab.shipping.weights import Place, candidates, find, require_same, ways_to_run_code

log = logging.getLogger(__name__)

_INSIDE = ("inner", *SLOTS)  # the keys that hold a guard
_PLACES = ("model", "adapter", "mask", "file")
_MODELS = ("classifier", "generative", "stream")
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def load_guard(run: Any, trust: bool = False) -> SavedGuard:
    """The guard that a run measured, given its folder or its `Run`. docs/ship.md describes it.

    Only with `trust=True` may the folder run its own code, or send text and keys to the hosts that it names.
    """
    folder = getattr(run, "folder", run)
    if not isinstance(folder, str | os.PathLike) or not str(folder).strip():
        raise InputError(f"run cannot be {run!r:.40}. Give the path of a run's folder.")
    folder = Path(folder).expanduser().absolute()
    manifest = read_manifest(folder)
    held = getattr(run, "results", None)
    if isinstance(held, dict) and held["provenance"] != json_object(folder / RESULTS)["provenance"]:
        raise InputError(f"{folder} now holds another run than this one. Repeat it with a folder of its own.")
    with refusing_damage(folder):
        guard = _Builder(folder, trust is True).guard(manifest["guard"])  # the text "false" is no consent
        parts = [part for part in PARTS if part in (manifest["parts"] or PARTS)]
        if (scan := json_object(folder / RESULTS).get("scan") or {}).get("outcome") == "do_not_ship":
            log.warning("The scan of this guard ended with: %s", as_text(scan["verdict"]))
    return SavedGuard(guard, parts)


def saved_guard(run: str, trust: bool = False, backend: Backend | None = None) -> Guard:
    """`guard=saved`: the guard itself, with nothing around it, so that any task can treat it as its own kind."""
    if not run.strip():
        raise InputError("guard.run is empty. Give the path of a run's folder.")
    folder = Path(run).expanduser().absolute()
    with spelling({"trust=True": "guard.trust=true"}), refusing_damage(folder):
        return _Builder(folder, trust is True, backend).guard(read_manifest(folder)["guard"])


@contextmanager
def refusing_damage(run: Path) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{run / GUARD_FILE} does not describe a guard that this guardlab can build "
            f"({type(error).__name__}: {as_text(error):.200}). Upgrade guardlab, or repeat the run."
        ) from error


def each_node(node: Node) -> Iterator[Node]:
    yield node
    for key in _INSIDE:
        if key in node:
            yield from each_node(node[key])


def each_place(root: Node) -> Iterator[tuple[Node, str]]:
    """Each node that names files, with the key under which it does."""
    return ((node, key) for node in each_node(root) for key in _PLACES if isinstance(node.get(key), dict))


def files_needed(run: Path) -> list[Path]:
    """The local files and folders of a run's guard. A fault is left for its loading to report."""
    with suppress(InputError), refusing_damage(run):
        places = [node[key] for node, key in each_place(read_manifest(run)["guard"])]
        return [path for place in places for path in candidates(place, run) if path.exists()]
    return []


def identity(guard: Guard) -> str:
    """A digest of what a plugin's guard says of itself, less what differs between machines."""
    return digest(to_jsonable({key: it for key, it in guard.describe().items() if key != "backend"}))


def _powers(node: Node) -> Iterator[str]:
    """What this one node would do beyond reading data."""
    kind = node["kind"]
    if kind == "python":
        yield f"runs the Python code in {node['file']['path'] if 'file' in node else node['module']}"
    elif kind == "plugin":
        yield f"runs the plugin {node['config']['_target_']}"
    elif node.get("trust_remote_code"):
        yield "runs its checkpoint's own code"
    server = node if kind in HOSTED else node.get("backend", {})
    if kind in HOSTED or server.get("kind") == "http":
        key = f", with the key in ${server['key_env']}" if server.get("key_env") else ""
        yield f"sends each text to {server['url']}{key}"


@dataclass
class _Builder:
    run: Path
    trust: bool
    backend: Backend | None = None  # the caller's, for the models that ran in the run's own process

    def guard(self, root: Node) -> Guard:
        self._require_trust([power for node in each_node(root) for power in _powers(node)])
        return self._build(root)

    def _require_trust(self, powers: list[str]) -> None:
        if powers and not self.trust:
            raise InputError(
                f"The guard of {self.run} {as_text(', and '.join(dict.fromkeys(powers)))}. "
                f"If you trust the folder with that, add {spelt('trust=True')}."
            )

    def _build(self, node: Node) -> Guard:
        given: Node = {key: self._build(it) if key in _INSIDE else it for key, it in node.items()}
        kind = given.pop("kind")
        if kind in _MODELS:
            return self._model(kind, **given)
        special: dict[str, Callable[..., Guard]] = {
            "plugin": self._plugin,
            "python": self._python,
            "keywords": self._keywords,
            "decode": _decoded,
            "windows": self._windowed,
            "calibrated_windows": self._windowed,
        }
        guard: Guard = (special.get(kind) or GUARDS[kind])(**given)
        return guard

    def _model(self, kind: str, model: Place, backend: Node, mask: Place | None, **given: Any) -> Guard:
        name, revision = self._name(model)
        own: dict[str, Any] = {"mask": str(find(mask, self.run))} if mask else {}
        adapter = given.pop("adapter", None)
        if adapter:
            own["adapter"], own["adapter_revision"] = self._name(adapter)
        if kind == "stream":
            own["format"] = Qwen3GuardStream(given.pop("mode"))
        elif kind == "generative":
            # As `Verbatim`, none of these texts can name a file of the caller's.
            options = {key: Verbatim(it) if isinstance(it, str) else it for key, it in given.pop("format").items()}
            own["format"] = FORMATS[options.pop("kind")](**options)
            own["template"] = Verbatim(template) if (template := given.pop("template")) else None
        guard: NeuralGuard = GUARDS[kind](
            name, revision=revision, backend=self._backend(kind, **backend), **own, **given
        )
        self._check_files(guard.checkpoint, model)
        if adapter:
            self._check_files(guard.checkpoint.adapter, adapter)
        return guard

    def _name(self, place: Place) -> tuple[str, str | None]:
        if "hub" not in place:
            return str(find(place, self.run)), None
        if not _HUB_ID.fullmatch(place["hub"]):
            raise ValueError("it names no hub model")
        return place["hub"], place["commit"]

    def _check_files(self, held: Any, place: Place) -> None:
        require_same(held, place["sha256"], self.run)
        self._require_trust([f"could run code from {held.name}, as {way}" for way in ways_to_run_code(held)])

    def _backend(self, role: str, /, kind: str, **given: Any) -> Backend:
        if kind == "http":
            return HttpBackend(**given)
        dtype, rounded = given.pop("dtype"), given.pop("quant_activations", False)
        level, revision = given.pop("quant"), given.pop("quant_revision", None)
        if self.backend is not None and not isinstance(self.backend, TransformersBackend | VllmBackend):
            return self.backend
        local: Any = {"transformers": TransformersBackend, "vllm": VllmBackend}[kind]
        quant = Quantization.as_measured(level, rounded)
        built = self.backend.at_precision(dtype, quant) if self.backend else local(dtype=dtype, quant=quant, **given)
        if role == "classifier" and level != "none" and revision is None:
            log.warning(
                "The guard of %s was measured when quant=%s also rounded a classifier's pooler. If it has one, as "
                "BERT does, its scores have moved. Measure it again with guard=saved.",
                self.run,
                level,
            )
        if rounded and (now := built.arguments())["quant"] == level and "quant_activations" not in now:
            log.warning(
                "The guard of %s was measured on an x86 processor, where quant=int8 rounds activations too. Here it "
                "does not, so scores differ by about as much as quantization moves them. Measure it with guard=saved.",
                self.run,
            )
        return built

    def _keywords(self, words: list[str], patterns: list[str], lists_sha256: str, **given: Any) -> Guard:
        guard = KeywordGuard(list(words), list(patterns), **given)  # a text would be taken for a file's name
        self._require_unchanged("built-in keyword list", guard.describe()["lists_sha256"] == lists_sha256)
        return guard

    def _python(self, function: str, sources: Node, file: Place | None = None, module: str = "", **given: Any) -> Guard:
        guard = PythonGuard(f"{find(file, self.run) if file else module}:{function}", **given)
        # Neither list has a module that its program had imported before the guard did.
        for name, sha256 in guard.arguments()["sources"].items():
            self._require_unchanged(f"Python module {name}", sources.get(name, sha256) == sha256)
        return guard

    def _plugin(self, config: Node, sha256: str) -> Guard:
        guard: Guard = check_and_build("guard", config)
        guard.prepare([])
        self._require_unchanged("plugin", identity(guard) == sha256)
        return guard

    def _windowed(
        self, inner: Guard, revision: int, scores: Any = None, false_alarms: float | None = None, **given: Any
    ) -> Guard:
        shape = WindowShape(**{**given, "sentences": tuple(given["sentences"])})
        self._require_unchanged("way of cutting windows", shape.describe()["revision"] == revision)
        if false_alarms is None:
            return Windowed(inner, shape, inner.judge)
        return Calibrated(inner, shape, inner.judge, Calibration(tuple(scores), {}), false_alarms)

    def _require_unchanged(self, what: str, is_same: bool) -> None:
        if not is_same:
            raise InputError(f"The {what} has changed since the guard of {self.run} was measured. Repeat the run.")


def _decoded(inner: Guard, codecs: list[str], depth: int, replaced: list[str], max_characters: int) -> Guard:
    return Decoded(inner, Decoder(tuple(codecs), depth), replaced, max_characters)
