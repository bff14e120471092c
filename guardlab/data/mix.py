"""Several datasets as one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import InputError
from guardlab.core.protocols import Dataset
from guardlab.core.records import Data
from guardlab.data.selection import Selectable


@dataclass
class Mix(Selectable):
    """Each part is selected by its own arguments, then the whole by the mix's."""

    parts: Mapping[str, Dataset]

    def read(self, reserved: Collection[str]) -> Data:
        if not self.parts or not all(hasattr(part, "load") for part in self.parts.values()):
            raise InputError(
                "A mix needs datasets as its parts. Add each like +dataset@dataset.parts.NAME=beavertails."
            )
        loaded = {
            name: load_under(f"dataset.parts.{name}", partial(part.load, reserved)) for name, part in self.parts.items()
        }
        examples = [
            replace(example, id=f"{name}/{example.id}", tags=_with_source(example.tags, name))
            for name, data in loaded.items()
            for example in data.examples
        ]
        notes = ["Mix of " + ", ".join(f"{name} ({len(data.examples):,})" for name, data in loaded.items()) + "."]
        notes += [f"{name}: {note}" for name, data in loaded.items() for note in data.notes]
        parts = {name: dict(data.provenance) for name, data in loaded.items()}
        return Data(examples, notes, {"source": "mix", "parts": parts})


def _with_source(tags: Mapping[str, str], name: str) -> dict[str, str]:
    own = {"part_source": tags["source"]} if "source" in tags else {}
    return {**tags, **own, "source": name}
