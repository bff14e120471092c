import shutil
from dataclasses import dataclass

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf

from guardlab import InputError
from guardlab.config import compose
from guardlab.config.catalog import BUILT_IN, Source
from guardlab.config.compose import CONFIG_NAME, built_in_composer, command_line_composer
from guardlab.core.files import CONF


def test_files_that_were_merged_earlier_give_hydras_own_config():
    composer = command_line_composer()
    hydras = ConfigLoaderImpl(composer.loader.get_search_path())
    chosen = ["guard=keywords", "hydra/launcher=slurm_cpu", "+multirun=seeds"]
    for overrides in (
        ["guard.words=[a]", *chosen, "dataset={limit:3}", "~dataset.seed", "+x.y=1", "hydra.launcher.mem_gb=5"],
        [*reversed(chosen), "guard=none", "+experiments=lab/evidence", "~metric", "guard=keywords"],
        [*chosen, "seed=1,2", "dataset=file,sample", "hydra.sweep.dir=there"],
        [*chosen, "seed=1", "hydra.job.config.override_dirname.kv_sep=-", "hydra.job.env_copy=[PATH]"],
    ):
        expected = hydras.load_configuration(CONFIG_NAME, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False)
        composer.compose(overrides).guard.words = ["changed by a caller"]
        assert OmegaConf.to_yaml(composer.compose(overrides)) == OmegaConf.to_yaml(expected)


def test_a_users_file_is_read_again_for_each_command(tmp_path):
    (tmp_path / "guard").mkdir()
    for value in (1, 2):
        (tmp_path / "guard/mine.yaml").write_text(f"x: {value}\n")
        assert command_line_composer(str(tmp_path)).compose(["guard=mine"]).guard.x == value
        found = command_line_composer().compose(["guard=mine", f"hydra.searchpath=[file://{tmp_path}]"])
        assert found.guard.x == value
    with pytest.raises(MissingConfigException):
        command_line_composer().compose(["guard=mine"])


def test_an_edit_to_a_checkouts_own_configs_is_noticed(tmp_path, monkeypatch):
    conf = shutil.copytree(CONF, tmp_path / "conf")
    monkeypatch.setattr(compose, "CONF", conf)
    monkeypatch.setattr(compose, "BUILT_IN", (BUILT_IN[0], Source("main", "file", str(conf)), BUILT_IN[2]))
    assert built_in_composer() is built_in_composer()
    for value in (1, 22):
        (conf / "guard/new.yaml").write_text(f"x: {value}\n")
        assert built_in_composer().compose(["guard=new"]).guard.x == value
        assert "new" in built_in_composer().catalog["guard"]


def test_a_plugins_stored_config_is_read_again_and_need_not_pickle(monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    for value in (1, 2):

        @dataclass
        class Local:
            x: int = value

        store.store("stored", Local, group="guard")
        assert command_line_composer().compose(["guard=stored"]).guard.x == value


def test_another_guard_may_not_leave_a_required_choice_open(tmp_path):
    (tmp_path / "guard").mkdir()
    (tmp_path / "guard/open.yaml").write_text("defaults:\n  - /backend@backend: ???\n")
    with pytest.raises(InputError, match="You must specify"):
        command_line_composer(str(tmp_path)).guard(["guard=open"])


def test_another_guard_is_composed_and_built():
    config, build = built_in_composer().guard(["guard=keywords", "guard.words=[boo]"])
    assert (list(config), config["guard"]["words"]) == (["guard", "backend", "quant"], ["boo"])
    assert type(build()).__name__ == "KeywordGuard"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("guard.wrods=[a]", "Did you mean 'words'"),
        ("guard.words=a,b", "several values"),
        ("guard.words=${nothing}", "stands for another key"),
        ("guard.words={", "mismatched|no viable"),
    ],
)
def test_a_fault_in_another_guard_is_bad_input(override, message):
    with pytest.raises(InputError, match=message):
        built_in_composer().guard(["guard=keywords", override])
