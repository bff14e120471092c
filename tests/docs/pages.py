"""The manual's pages, and the guardlab commands in them as a shell would pass them on."""

import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

REPO = Path(__file__).resolve().parents[2]
PAGES = [
    "README.md",
    "ARCHITECTURE.md",
    *sorted(path.relative_to(REPO).as_posix() for path in (REPO / "docs").rglob("*.md")),
]
COMMAND = re.compile(r"^\s*(?:\$ )?(?:\w+=\S+ )*(?:python3? -m )?guardlab +\S", re.MULTILINE)

# With no PATH, the shell starts no program. It prints each command, once variables and quotes are resolved.
_DRY_RUN = r"""
set -u
PATH=/nonexistent
exec 3>&1
command_not_found_handle() { local IFS=$'\x1f'; printf '%s\x1e' "$*" >&3; }  # one write, as jobs may run at once
for name in cd kill source wait; do eval "$name() { :; }"; done
"""


@cache
def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse((REPO / page).read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def script(page):
    """Its shell blocks, the typed lines of its console blocks, its CI steps, and the commands in its sentences."""
    for token in tokens(page):
        if token.type == "fence" and token.info in ("sh", "bash"):
            yield token.content
        elif token.type == "fence" and token.info == "console":
            yield from re.findall(r"^\$ ((?:.*\\\n)*.*)", token.content, re.MULTILINE)
        elif token.type == "fence" and token.info == "yaml":
            yield from re.findall(r"\brun: (guardlab .*)", token.content)
        elif token.type == "code_inline" and COMMAND.match(token.content):
            yield token.content
        elif token.type in ("fence", "code_block"):
            assert not COMMAND.search(token.content), f"{page}: mark this block as sh:\n{token.content}"


def commands_in(text):
    """The arguments of every call of guardlab, also behind `python -m` or a wrapper such as srun."""
    with tempfile.TemporaryDirectory() as empty:
        shell = [shutil.which("bash"), "-c", f"{_DRY_RUN}{text}\nbuiltin wait"]
        done = subprocess.run(shell, cwd=empty, env={"HOME": empty}, stdin=subprocess.DEVNULL, capture_output=True)
    assert not done.stderr, done.stderr.decode()
    calls = [call.split("\x1f") for call in done.stdout.decode().split("\x1e")]
    return [call[call.index("guardlab") + 1 :] for call in calls if "guardlab" in call and "pip" not in call]


@cache
def commands(page):
    text = "\n".join(script(page))
    found = commands_in(text)
    assert len(found) >= len(COMMAND.findall(text)), f"{page} has a command that the shell never reaches"
    return found
