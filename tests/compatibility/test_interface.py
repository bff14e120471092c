"""All that interface.yaml lists is still there. More may be."""

import inspect
import shutil
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

import pytest
import yaml

from guardlab.core.errors import ExitCode
from guardlab.server.api import make_app
from guardlab.server.messages import State
from tests.conftest import REPO
from tests.server.guarded import ByWord, serving

PINNED = yaml.safe_load(Path(__file__).with_name("interface.yaml").read_bytes())


def missing(pinned, offered):
    return sorted(set(pinned) - set(offered))


def dotted_keys(node, prefix=""):
    """Every key at any depth. Those of a list's items count as the list's own."""
    if isinstance(node, list):
        for item in node:
            yield from dotted_keys(item, prefix)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield f"{prefix}{key}"
            yield from dotted_keys(value, f"{prefix}{key}.")


def config_keys(path):
    """A config file's keys, with those of the files that it includes."""
    content = yaml.safe_load(path.read_bytes()) or {}
    yield from dotted_keys(content)
    for entry in content.get("defaults", []):
        if isinstance(entry, str) and entry != "_self_":
            name, _, place = entry.partition("@")
            included = REPO / f"conf{name}.yaml" if name.startswith("/") else path.parent / f"{name}.yaml"
            yield from (f"{place}.{key}".lstrip(".") for key in config_keys(included))


@pytest.mark.parametrize("name", PINNED["calls"])
def test_a_call_works_as_shown(name):
    in_order, _, by_name = (part.split() for part in PINNED["calls"][name].partition("*"))
    bound = inspect.signature(resolve_name(name)).bind(*in_order, **{key: key for key in by_name})
    assert bound.arguments == {key: key for key in (*in_order, *by_name)}


@pytest.mark.parametrize("name", PINNED["classes"])
def test_a_class_has_its_members(name):
    cls = resolve_name(name)
    assert missing(PINNED["classes"][name], [*dir(cls), *getattr(cls, "__dataclass_fields__", ())]) == []


def test_the_exit_codes():
    assert {name: ExitCode[name] for name in PINNED["exit codes"]} == PINNED["exit codes"]


def test_the_routes_and_the_states_of_a_job():
    paths = make_app(jobs=None, store=None, menu=None, share_text=False, needs_token=False).openapi()["paths"]
    assert missing(PINNED["routes"], (f"{method.upper()} {path}" for path in paths for method in paths[path])) == []
    assert missing(PINNED["job states"], get_args(State)) == []


def test_the_routes_of_a_served_guard():
    with serving(ByWord()) as client:
        paths = client.get("/openapi.json").json()["paths"]
    assert missing(PINNED["guard routes"], (f"{verb.upper()} {path}" for path in paths for verb in paths[path])) == []


def test_the_actions_inputs_and_outputs():
    action = yaml.safe_load((REPO / "action.yml").read_bytes())
    assert [missing(names, action[side]) for side, names in PINNED["action"].items()] == [[], []]
    assert [name for name, it in action["inputs"].items() if it.get("required")] == ["run", "policy"]


@pytest.mark.parametrize("group", PINNED["configs"])
def test_a_groups_configs_have_their_keys(group):
    for names, keys in PINNED["configs"][group].items():
        for name in names.split():
            assert missing(keys, config_keys(REPO / f"conf/{group}/{name}.yaml")) == [], name


def test_the_top_level_keys_and_the_overlays():
    assert missing(PINNED["top-level keys"], config_keys(REPO / "conf/config.yaml")) == []
    for name in PINNED["overlays"]:
        assert (REPO / f"{name}.yaml").is_file() or (REPO / f"conf/{name}.yaml").is_file(), name


@pytest.mark.parametrize("pinned", PINNED["runs"], ids=lambda pinned: pinned["command"].split()[0])
def test_a_run_leaves_its_files_keys_and_columns(run_guardlab, tmp_path, pinned):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)
    run = run_guardlab(*pinned["command"].split())
    assert run.code not in (2, 3), run.output
    assert missing(pinned.get("files", ()), (path.name for path in run.folder.iterdir())) == []
    assert missing(pinned["results"], dotted_keys(run.results)) == []
    if "columns" in pinned:
        assert missing(pinned["columns"], run.predictions.columns) == []
