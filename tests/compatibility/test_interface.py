"""The public interface is that of interface.yaml."""

import re

import pytest
import yaml

from tests.compatibility.promises import COMMAND, add, broken, interface, read, unlisted
from tests.conftest import REPO


def test_the_interface_is_the_promised_one():
    pinned, current = read(), interface()
    if faults := list(broken(pinned, current)):
        pytest.fail("\n".join([*faults, "Users rely on these. Keep them working beside the new."]), pytrace=False)
    if new := list(unlisted(pinned, current)):
        pytest.fail("\n".join([*new, f"These are new. To promise them for good, run: {COMMAND}"]), pytrace=False)


def test_what_the_docs_import_is_promised():
    text = "\n".join(page.read_text(encoding="utf-8") for page in [REPO / "README.md", *REPO.glob("docs/*.md")])
    lines = re.findall(r"^from (guardlab\S*) import (.+)", text, re.MULTILINE)
    imported = {f"{module}.{name}" for module, names in lines for name in names.split(", ")}
    assert "guardlab.metrics.score" in imported
    assert imported <= set(read()["python"]), "Add them to DOCUMENTED in python_names.py."


@pytest.mark.parametrize(
    ("name", "old", "new", "is_kept"),
    [
        ("f", "(a, b=1)", "(a, b=1, c=2, *, d=None)", True),
        ("f", "(a, *, b)", "(a, b=1)", True),
        ("f", "(a, b=1)", "(a)", False),
        ("f", "(a, b=1)", "(a, b=2)", False),
        ("f", "(a, b=None)", "(a, b)", False),
        ("f", "(a, b=1)", "(a, c=0, b=1)", False),
        ("f", "(a, b=1)", "(a, *, b=1)", False),
        ("f", "(a, *, b=1)", "(a, *, c=1)", False),
        ("f", "(a)", "(a, *, b)", False),
        ("f", "(a)", "(a, /)", False),
        ("f", "(*kinds)", "(kind=None)", False),
        ("f", "exactly (a)", "exactly (a, b=1)", False),
        ("f", "(a)", ["a"], False),
        ("keys", ["a"], ["b", "a"], True),
        ("keys", ["a"], ["a.b"], True),
        ("keys", ["a", "b"], ["a", "bb"], False),
        ("keys", ["_target_=x.A"], ["_target_=y.A"], False),
        ("it requires", ["a"], ["a", "b"], False),
    ],
)
def test_only_what_keeps_every_promise_can_be_added(tmp_path, name, old, new, is_kept):
    pinned, current = {"part": {name: old}}, {"part": {name: new}}
    (file := tmp_path / "interface.yaml").write_text(yaml.safe_dump(pinned))
    assert list(unlisted(pinned, current))
    assert (add(current, file) == []) == is_kept
    assert read(file) == (current if is_kept else pinned)


def test_a_loss_names_the_promise():
    pinned = {"configs": {"guard/old": ["model"], "guard/kept": ["model", "mask"]}}
    assert list(broken(pinned, {"configs": {"guard/kept": ["model"]}})) == [
        "configs: guard/old is gone. Promised: ['model']",
        "configs: guard/kept has lost what was promised: mask",
    ]
