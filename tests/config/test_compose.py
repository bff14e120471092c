import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import OmegaConf

from guardlab import InputError
from guardlab.config.compose import CONFIG_NAME, built_in_composer, command_line_composer


def test_files_that_were_merged_earlier_give_hydras_own_config():
    composer = command_line_composer()
    hydras = ConfigLoaderImpl(composer.loader.get_search_path())
    chosen = ["guard=keywords", "hydra/launcher=slurm_cpu", "+multirun=seeds"]
    for overrides in (
        ["guard.words=[a]", *chosen, "dataset={limit:3}", "~dataset.seed", "+x.y=1", "hydra.launcher.mem_gb=5"],
        [*chosen, "seed=1,2", "dataset=file,sample", "hydra.sweep.dir=there"],
        [*chosen, "seed=1", "hydra.job.config.override_dirname.kv_sep=-", "hydra.job.env_copy=[PATH]"],
    ):
        expected = hydras.load_configuration(CONFIG_NAME, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False)
        assert OmegaConf.to_yaml(composer.compose(overrides)) == OmegaConf.to_yaml(expected)


def test_a_users_file_is_read_again_for_each_command(tmp_path):
    (tmp_path / "guard").mkdir()
    for value in (1, 2):
        (tmp_path / "guard/mine.yaml").write_text(f"x: {value}\n")
        assert command_line_composer(str(tmp_path)).compose(["guard=mine"]).guard.x == value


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
