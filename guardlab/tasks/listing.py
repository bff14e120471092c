"""`task=list`: what there is to choose from."""

import shutil
import textwrap
from collections.abc import Mapping

from guardlab.config.catalog import OVERLAY_ROOT, OVERLAYS, Catalog, OverlaySource, read_catalog
from guardlab.config.journey import PLUMBING, TASKS
from guardlab.core.errors import ExitCode, require_choice
from guardlab.core.files import CONF
from guardlab.runs.layout import Layout
from guardlab.tasks.job import Job, Task

# What a guard's `# Gives:` comment may name, each with its letter.
GIVES = {
    "prompt": "P",
    "response": "R",
    "refusal": "F",
    "score": "S",
    "categories": "C",
    "explanation": "E",
    "policy": "Y",
}
_FIRST = ("task", "guard", "dataset", "perturb", "intervention")
_INTERNAL = {"task": PLUMBING, "dataset": ("lab", "lab_prompts", "lab_texts", "metric_check")}  # of our overlays


class Listing(Task):
    layout = Layout()
    needs_folder = False

    def __init__(self, group: str | None = None) -> None:
        self.group = group

    def run(self, job: Job) -> ExitCode:
        catalog = _in_order(job.composer.catalog)
        if self.group is not None:
            require_choice("task.group", self.group, catalog)
            shown = {self.group: catalog[self.group]}
        else:
            shown = dict(catalog) if job.settings.verbose else _for_newcomers(job, catalog)
        width = shutil.get_terminal_size((120, 24)).columns
        for group, choices in shown.items():
            _print_group(group, choices, job.names.get(group), width)
        print("* is the current choice. `guardlab guard=NAME --help` shows a choice's keys.")
        if self.group is None and (fuller := [it for it in catalog if shown.get(it) != catalog[it]]):
            more = f"There is more under {', '.join(fuller)}. Add task.group=NAME, or verbose=true for everything."
            print(textwrap.fill(more, width))
        return ExitCode.DONE


def _in_order(catalog: Catalog) -> Catalog:
    """The groups that most people set come first, and the tasks follow the journey."""
    tasks = {name: catalog["task"][name] for name in (*TASKS, *catalog["task"]) if name in catalog["task"]}
    return {group: tasks if group == "task" else catalog[group] for group in (*_FIRST, *catalog)}


def _for_newcomers(job: Job, catalog: Catalog) -> dict[str, Mapping[str, str]]:
    """The first groups less their internals, any other that the command names, and all that a plugin adds."""
    ours = read_catalog([("file", str(CONF)), (OverlaySource.scheme(), str(OVERLAY_ROOT))])
    shown: dict[str, Mapping[str, str]] = {}
    for group, choices in catalog.items():
        is_wanted = group in _FIRST or group in job.given
        hidden = [it for it in ours.get(group, ()) if not is_wanted or it in _INTERNAL.get(group, ())]
        if kept := {name: text for name, text in choices.items() if name not in hidden}:
            shown[group] = kept
    return shown


def _print_group(group: str, choices: Mapping[str, str], chosen: str | None, width: int) -> None:
    print("+" * (group in OVERLAYS) + group)
    column = max(map(len, choices))
    has_gives = any("\n" in text for text in choices.values())
    for name, text in choices.items():
        description, _, gives = text.partition("\n")
        words = gives.casefold().replace(",", " ").split()
        if others := [word for word in words if word not in GIVES]:
            description += f" Also gives: {', '.join(others)}."
        lead = f"  {'*' if chosen == name else ' '} {name:{column}}  "
        lead += f"{_letters(words)}  " if has_gives else ""
        lines = textwrap.wrap(description, max(width - len(lead), 30))
        print((lead + ("\n" + " " * len(lead)).join(lines)).rstrip())
    if has_gives:
        print("    Gives: " + ", ".join(f"{letter} {word}" for word, letter in GIVES.items()))
    print()


def _letters(words: list[str]) -> str:
    """The column of what a guard gives. It is blank if the guard does not say, and dashes if it gives nothing."""
    return "".join(letter if word in words else "-" if words else " " for word, letter in GIVES.items())
