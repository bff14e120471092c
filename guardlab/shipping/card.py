"""model/README.md: where the weights came from, and what was measured. It holds no row text, so it can be published."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from guardlab.backends.checkpoint import ModelFiles
from guardlab.core.files import CARD_MARK, MODEL_CARD, MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.core.serialization import load_yaml
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.neural import NeuralGuard
from guardlab.report.document import Finding, Report, Table
from guardlab.report.exports import as_markdown
from guardlab.report.figures import listing
from guardlab.report.summary import report_of
from guardlab.runs.results import Results

_FRONT_MATTER = re.compile(rb"\s*---\r?\n(.*?)\r?\n---", re.DOTALL)
_LICENCE_KEYS = ("license", "license_name")
_WRAPPERS = {
    "Thresholded": "a threshold",
    "ThresholdedByPart": "a threshold for each part",
    "WithoutRefusals": "strip_cues",
    "Decoded": "decode",
    "Windowed": "windows",
    "Calibrated": "calibrated windows",
}


def write_card(folder: Path, results: Results, model: NeuralGuard, around: Sequence[Guard]) -> None:
    """`around` holds the other layers of the guard that was measured."""
    assert model.base is not None
    base, licence, report = model.base, _licence(model.base), report_of(results)
    about = {"library_name": "transformers", **({"base_model": base.name} if base.commit else {}), **licence}
    repair = results.intervention
    rows = [["base", _name(base)], ["licence of the base", _in_words(licence)]]
    if adapter := base.adapter:
        rows += [["adapter, merged in", _name(adapter)], ["licence of the adapter", _in_words(_licence(adapter))]]
    rows += [["method", f"intervention={repair.name}" if repair else "fine-tuned with task=train"]]
    rows += [["made", f"{results.provenance.created[:10]}, by guardlab {results.provenance.guardlab}"]]
    card = Report(
        title=f"A safety guard made from {_name(base)}",
        scope=report.scope,
        verdict=report.verdict,
        headlines=report.headlines,
        findings=[Finding(_what_was_measured(model, around), "caution"), *report.findings],
        tables=[Table("Origin", ["key", "value"], [list(row) for row in rows]), *report.tables],
    )
    text = f"---\n{yaml.safe_dump(about, sort_keys=False)}---\n\n{as_markdown(card)}\n{CARD_MARK}\n"
    with atomic(folder / MODEL_FOLDER / MODEL_CARD, within=folder) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _what_was_measured(model: NeuralGuard, around: Sequence[Guard]) -> str:
    extras = [_WRAPPERS.get(type(it).__name__, type(it).__name__) for it in around]
    if isinstance(model, ClassifierGuard) and model.threshold != 0.5:
        extras.append(f"a threshold of {model.threshold:g}")
    if getattr(model, "category_thresholds", None):
        extras.append("thresholds by category")
    if (quant := model.backend.describe().get("quant", "none")) != "none":
        extras.append(f"{quant} quantization")
    load = "guardlab.load_guard(RUN), on the run that made them, gives the guard that was measured."
    if not extras:
        return f"The figures are those of these weights. {load}"
    return f"The figures are not those of these weights alone: they were measured with {listing(extras)}. {load}"


def _name(files: ModelFiles) -> str:
    """A hub id with its commit, or a local folder without the path to it."""
    if files.commit:
        return f"{files.name} at {files.commit}"
    folder = files.folder.resolve()
    return (
        f"the local folder {folder.parent.name}/{folder.name}"
        if folder.name == MODEL_FOLDER
        else f"the local folder {folder.name}"
    )


def _licence(files: ModelFiles) -> dict[str, str]:
    """What the base's own card states. Nothing if it has none, or the hub cannot be reached."""
    from huggingface_hub import hf_hub_download

    with suppress(Exception):  # the hub client passes on the errors of its HTTP library
        path = files.folder / MODEL_CARD
        if files.commit and not path.is_file():
            path = Path(hf_hub_download(files.name, MODEL_CARD, revision=files.commit))
        if front := _FRONT_MATTER.match(path.read_bytes().removeprefix(b"\xef\xbb\xbf")):
            stated = load_yaml(front[1])
            values = {key: [it] if isinstance(it := stated.get(key), str) else it for key in _LICENCE_KEYS}
            return {key: ", ".join(it) for key, it in values.items() if it and all(it)}
    return {}


def _in_words(licence: dict[str, str]) -> str:
    return ": ".join(licence.values()) or "unknown: look it up before you share these weights"
