"""`task=list`: what there is to choose from."""

import shutil
import textwrap
from collections.abc import Mapping

from guardlab.config.catalog import OVERLAY_ROOT, OVERLAYS, Catalog, OverlaySource, read_catalog
from guardlab.config.journey import JOURNEY, TASKS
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
_INTERNAL = ("lab", "lab_prompts", "lab_texts", "metric_check")  # the datasets of our overlays


class Listing(Task):
    layout = Layout()
    needs_folder = False

    def __init__(self, group: str | None = None) -> None:
        self.group = group

    def run(self, job: Job) -> ExitCode:
        catalog, width = _in_order(job.composer.catalog), shutil.get_terminal_size((120, 24)).columns
        if self.group is not None:
            require_choice("task.group", self.group, catalog)
        if self.group is None and not job.settings.verbose:
            _print_overview(job, catalog, width)
        else:
            for group in catalog if self.group is None else [self.group]:
                print(_heading(group))
                _describe(catalog[group], job.names.get(group), width)
                print()
        print("* is the current choice. `guardlab guard=NAME --help` shows a choice's keys.")
        return ExitCode.DONE


def _in_order(catalog: Catalog) -> Catalog:
    """The groups that most people set come first, and the tasks follow the journey."""
    tasks = {name: catalog["task"][name] for name in (*TASKS, *catalog["task"]) if name in catalog["task"]}
    return {group: tasks if group == "task" else catalog[group] for group in (*_FIRST, *catalog)}


def _print_overview(job: Job, catalog: Catalog, width: int) -> None:
    """Our tasks in a line each, the first groups by name alone, and all that a plugin adds with its description."""
    ours = read_catalog([("file", str(CONF)), (OverlaySource.scheme(), str(OVERLAY_ROOT))])
    left_out = []
    for group, choices in catalog.items():
        chosen, is_wanted = job.names.get(group), group in _FIRST or group in job.given
        added = {name: text for name, text in choices.items() if name not in ours.get(group, ())}
        if not is_wanted:
            left_out.append(group)
            if not added:
                continue
        print(_heading(group))
        if group == "task":
            added = {name: text for tasks in JOURNEY.values() for name, text in tasks.items()} | added
        elif is_wanted:
            names = [it + "*" * (it == chosen) for it in choices if it not in added and it not in _INTERNAL]
            print(textwrap.fill("  ".join(names), width, initial_indent=" " * 4, subsequent_indent=" " * 4))
        if added:
            _describe(added, chosen, width)
        print()
    print(textwrap.fill(f"Other groups: {', '.join(left_out)}.", width))
    print("Add task.group=guard to describe one group's choices, or verbose=true for all.")


def _heading(group: str) -> str:
    return "+" * (group in OVERLAYS) + group


def _describe(choices: Mapping[str, str], chosen: str | None, width: int) -> None:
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


def _letters(words: list[str]) -> str:
    """The column of what a guard gives. It is blank if the guard does not say, and dashes if it gives nothing."""
    return "".join(letter if word in words else "-" if words else " " for word, letter in GIVES.items())
