"""Every config file, found recursively, is described, composes and fits its constructor.

Overlays are composed in tests/test_experiments.py and run in tests/docs/test_commands.py.
"""

from itertools import zip_longest
from pathlib import Path

import pytest
import yaml

from guardlab.cli.jobs import prepare
from guardlab.config.catalog import OVERLAYS
from guardlab.config.compose import command_line_composer
from guardlab.config.schema import ConfigFaults
from guardlab.core.files import CONF

FILES = {
    path.relative_to(root).with_suffix("").as_posix(): path
    for root, pattern in [(CONF, "*/**/*.yaml"), *((CONF.parent, f"{name}/**/*.yaml") for name in OVERLAYS)]
    for path in sorted(root.glob(pattern))
}
CHOICES = [name for name in FILES if not name.startswith("hydra/") and "/_" not in name]
# With these two, no other component is checked.
ALONE = ["task=list", "task=serve"]
NEEDED = {"task=choose": ["task.guards=[keywords]"]}  # either of two keys will do, so neither is marked as required


def turns():
    """Commands that between them make every choice. Each makes one in every group, as composing is slow."""
    groups = {}
    for group, _, choice in (name.partition("/") for name in CHOICES if not name.startswith(OVERLAYS)):
        if f"{group}={choice}" not in ALONE:
            groups.setdefault(group, []).append(f"{group}={choice}")
    return [*(" ".join(filter(None, turn)) for turn in zip_longest(*groups.values())), *ALONE]


def checked(*overrides):
    config = command_line_composer().compose(overrides)
    return prepare(config, config.hydra, Path(), swept=True)[1]


def test_the_catalog_describes_every_file():
    catalog = command_line_composer().catalog
    assert {f"{group}/{name}" for group, names in catalog.items() for name, text in names.items() if text} == {*CHOICES}


@pytest.mark.parametrize("command", turns())
def test_configs_compose_and_fit_their_constructors(command):
    try:
        checked(*(override for choice in command.split() for override in (choice, *NEEDED.get(choice, ()))))
    except ConfigFaults as error:
        assert [fault for fault in error.faults if "is required. Add" not in fault] == []


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("hydra/")])
def test_a_config_of_hydras_composes(name):
    group, _, choice = name.rpartition("/")
    assert command_line_composer().compose([f"{group}={choice}"]).hydra.runtime.choices[group] == choice


@pytest.mark.parametrize("name", [name for name in FILES if "/_" in name])
def test_a_private_file_is_included_by_another(name):
    path = FILES[name]
    lists = ((yaml.safe_load(it.read_bytes()) or {}).get("defaults", ()) for it in path.parent.glob("*.yaml"))
    included = {entry.partition("@")[0] for entries in lists for entry in entries if isinstance(entry, str)}
    assert included & {path.stem, f"/{name}"}


def test_any_dataset_mounts_as_training_data():
    job = checked("guard=none", "dataset@train=file", "train.path=t.csv", "seed=7")
    assert (job.names["train"], job.names["dataset"]) == ("file", "sample")
    assert (job.config["train"]["path"], job.config["train"]["seed"]) == ("t.csv", 7)
    assert type(job.train).__name__ == "File"
    assert job.intervention is None
