"""docs/configuration.md lists what the product has, no more and no less."""

import re

import yaml

from guardlab.cli.main import parser
from guardlab.config.catalog import CONF
from guardlab.core.errors import ExitCode
from tests.docs.pages import REPO

PAGE = (REPO / "docs/configuration.md").read_text(encoding="utf-8")
CONFIG = yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))


def table(heading):
    """From each name in the first column to the second column."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.*?) \| (.*?) \|", section, re.MULTILINE)[1:]
    return {name.strip("`"): second.strip("`") for first, second in rows for name in first.split(", ")}


def test_groups_and_their_defaults():
    chosen = [item for entry in CONFIG["defaults"] if isinstance(entry, dict) for item in entry.items()]
    assert table("Groups") == {group: choice or "no dataset" for group, choice in chosen if "hydra/" not in group}


def test_top_level_keys_and_their_defaults():
    listed = {key: yaml.safe_load(it) for key, it in table("Top-level keys").items() if not key.startswith("hydra.")}
    assert listed == {key: value for key, value in CONFIG.items() if key not in ("defaults", "hydra")}


def test_tasks_flags_and_exit_codes():
    assert set(table("Tasks")) == {path.stem for path in CONF.glob("task/[!_]*.yaml")}
    assert set(table("Flags")) == {flag for action in parser()._actions for flag in action.option_strings}
    assert set(table("Exit codes")) == {str(code.value) for code in ExitCode}
