"""Every config file, found recursively, is described, composes and fits its constructor."""

from pathlib import Path

import pytest
from hydra.types import RunMode

from guardlab.cli.catalog import CONF, OVERLAYS
from guardlab.cli.jobs import prepare
from guardlab.cli.launch import CONFIG_NAME, open_launcher
from guardlab.tasks.job import ConfigFaults

FILES = sorted(
    path.relative_to(root).with_suffix("").as_posix()
    for root, pattern in [(CONF, "*/**/*.yaml"), *((CONF.parent, f"{name}/**/*.yaml") for name in OVERLAYS)]
    for path in root.glob(pattern)
)
CHOICES = [name for name in FILES if not name.startswith("hydra/") and "/_" not in name]
NEEDED = {"task/choose": ["task.guards=[keywords]"]}  # either of two keys will do, so neither is marked as required


def test_the_catalog_describes_every_file():
    with open_launcher() as launcher:
        catalog = launcher.catalog()
    assert {f"{group}/{name}" for group, names in catalog.items() for name, text in names.items() if text} == {*CHOICES}


@pytest.mark.parametrize("name", CHOICES)
def test_a_config_composes_and_fits_its_constructor(name):
    group, _, choice = name.partition("/")
    with open_launcher() as launcher:
        config = launcher.compose([f"{'+' * (group in OVERLAYS)}{group}={choice}", *NEEDED.get(name, [])])
        faults = []
        try:
            _, job = prepare(config, config.hydra, Path())
            job.build("metric")
        except ConfigFaults as error:
            faults = error.faults
    assert [fault for fault in faults if "is required. Add" not in fault] == []


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("hydra/")])
def test_a_config_of_hydras_composes(name):
    group, _, choice = name.rpartition("/")
    with open_launcher() as launcher:
        assert launcher.compose([f"{group}={choice}"]).hydra.runtime.choices[group] == choice


@pytest.mark.parametrize("name", [name for name in FILES if "/_" in name])
def test_a_private_file_is_composed_as_part_of_a_choice(name):
    folder = name.rpartition("/")[0]
    with open_launcher() as launcher:
        for user in (choice for choice in CHOICES if choice.startswith(f"{folder}/")):
            group, _, choice = user.partition("/")
            override = f"{'+' * (group in OVERLAYS)}{group}={choice}"
            parts = launcher.hydra.config_loader.compute_defaults_list(CONFIG_NAME, [override], RunMode.RUN).defaults
            if name in {part.config_path for part in parts}:
                return
    pytest.fail(f"Nothing in {folder} includes it.")


def test_any_dataset_mounts_as_training_data():
    with open_launcher() as launcher:
        config = launcher.compose(["guard=none", "dataset@train=file", "train.path=t.csv", "seed=7"])
        _, job = prepare(config, config.hydra, Path())
    assert (job.names["train"], job.names["dataset"]) == ("file", "sample")
    assert (job.config["train"]["path"], job.config["train"]["seed"]) == ("t.csv", 7)
    assert type(job.train).__name__ == "File"
    assert job.intervention is None
