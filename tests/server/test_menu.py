"""The operator's file."""

from datetime import UTC, datetime

import pytest

from guardlab.core.errors import InputError
from guardlab.server.menu import Commands, read_menu
from guardlab.server.messages import ApiError, Record
from guardlab.server.store import open_store


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "menu.yaml").write_bytes(text.encode(encoding))
        return read_menu(str(tmp_path / "menu.yaml"))

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset: {}", "preset: Extra inputs"),
        ("presets: {a: dataset=file}", "presets.a: Input should be a valid list"),
        ("presets: [", "malformed"),
        ("presets: {a: [seed=1], a: [seed=2]}", "'a' appears twice"),
        ("presets: {a b: [seed=1]}", "the name 'a b'"),
        ("presets: {a: [task=train]}", "sets task"),
        ("presets: {a: [-m]}", "Write KEY=VALUE"),
        ("presets: {a: [seed=1,2]}", "in quotes"),
        ("always: [++hydra.run.dir=x]", "sets hydra.run.dir"),
        ("always: [hydra/launcher=basic]", "sets hydra/launcher"),
        ("choices: {guards: []}", "Did you mean 'guard'"),
        ("choices: {guard: [python]}", "use a preset"),
        ("policies: {release: absent.yaml}", "not a file"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_and_arguments_stay_text(read, encoding):
    menu = read("presets:\r\n  2024: [dataset.path=日志.csv]\r\n  no: [--config-dir=ours]\r\n", encoding)
    assert menu.presets == {"2024": ["dataset.path=日志.csv"], "no": ["--config-dir=ours"]}


def test_a_narrowed_group_has_no_default_to_fall_back_on(read, tmp_path):
    menu = read("{choices: {guard: [keywords], judge: []}, presets: {ours: [guard=python]}}")
    with open_store(tmp_path / "jobs") as store:

        def arguments(**fields):
            record = Record(id="0" * 32, request={"task": "evaluate", **fields}, created=datetime.now(UTC))
            return Commands(menu, store, share_text=False).arguments(record)

        assert "guard=keywords" in arguments(guard="keywords")
        assert "guard=python" in arguments(presets=["ours"])
        with pytest.raises(ApiError, match="no default guard"):
            arguments()
        with pytest.raises(ApiError, match="no guard named 'none'"):
            arguments(guard="none")


def test_an_attack_request_can_name_a_perturbation(tmp_path):
    with open_store(tmp_path / "jobs") as store:

        def arguments(perturb):
            record = Record(id="0" * 32, request={"task": "attack", "perturb": perturb}, created=datetime.now(UTC))
            return Commands(read_menu(None), store, share_text=False).arguments(record)

        assert "perturb=transformations" in arguments("transformations")
        with pytest.raises(ApiError, match="no perturb named 'absent'"):
            arguments("absent")


def test_a_folder_that_hydra_would_interpolate_is_refused(tmp_path):
    with pytest.raises(InputError, match="Choose a path without"):
        open_store(tmp_path / "${seed}").__enter__()
