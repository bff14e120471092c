"""`task=list`: what there is to choose from."""

import shutil
import textwrap

from guardlab.core.errors import ExitCode, require_choice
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


class Listing(Task):
    layout = Layout()
    needs_folder = False

    def __init__(self, group: str | None = None) -> None:
        self.group = group

    def run(self, job: Job) -> ExitCode:
        catalog = job.composer.catalog
        if self.group is not None:
            require_choice("task.group", self.group, catalog)
            catalog = {self.group: catalog[self.group]}
        width = shutil.get_terminal_size((120, 24)).columns
        for group, choices in catalog.items():
            print(group)
            column = max(map(len, choices))
            has_gives = any("\n" in text for text in choices.values())
            for name, text in choices.items():
                description, _, gives = text.partition("\n")
                words = gives.casefold().replace(",", " ").split()
                if others := [word for word in words if word not in GIVES]:
                    description += f" Also gives: {', '.join(others)}."
                lead = f"  {'*' if job.names.get(group) == name else ' '} {name:{column}}  "
                lead += f"{_letters(words)}  " if has_gives else ""
                lines = textwrap.wrap(description, max(width - len(lead), 30))
                print((lead + ("\n" + " " * len(lead)).join(lines)).rstrip())
            if has_gives:
                print("    Gives: " + ", ".join(f"{letter} {word}" for word, letter in GIVES.items()))
            print()
        print("* is the current choice. `guardlab guard=NAME --help` shows a choice's keys.")
        return ExitCode.DONE


def _letters(words: list[str]) -> str:
    """The column of what a guard gives. It is blank if the guard does not say, and dashes if it gives nothing."""
    return "".join(letter if word in words else "-" if words else " " for word, letter in GIVES.items())
