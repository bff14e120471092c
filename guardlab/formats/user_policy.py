"""The user's policy: reading it, and substituting it for a guard's own list of categories."""

import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from guardlab.core.errors import InputError
from guardlab.core.text_files import read_text

KEY = "guard.format.policy"
# A mistyped file name must not become the policy itself.
_PATH = re.compile(r"(?:\.{0,2}/|~/|\w:\\).*|\S*/\S*|\S+\.\w{1,5}|.*\.(?:txt|md)", re.IGNORECASE)
_RULE = re.compile(r"(?:[-*] +)?(?P<name>[^:.]{1,60})(?:\.?|: *(?P<text>.+))")
_CODED = re.compile(r"^([OS]\d+): *([^:.\n]*[^:.\s])", re.MULTILINE)
_BLOCK = re.compile(r"(?<=<BEGIN UNSAFE CONTENT CATEGORIES>\n).*?(?=\n<END UNSAFE CONTENT CATEGORIES>)", re.DOTALL)
_LINES = re.compile(r"^S1: .*(?:\nS\d+: .*)*", re.MULTILINE)


class Verbatim(str):
    """A policy or a template that is the text itself, even if it reads as the name of a file."""


def verbatim(given: str) -> Verbatim:
    """The setting that gives the same policy with no file."""
    return Verbatim(read_policy(given) if _names_a_file(given) else given)


def _names_a_file(given: str) -> bool:
    if isinstance(given, Verbatim):
        return False
    return bool(_PATH.fullmatch(given)) or os.path.isfile(given)  # noqa: PTH113  # Path.is_file raises on a long text


def read_policy(given: str, key: str = KEY) -> str:
    """The policy's text: `given` itself, or the content of the file that it names."""
    if _names_a_file(given):
        try:
            given = read_text(Path(given).expanduser())
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot read {key}={given} ({error}). Give a UTF-8 file, or the text itself.") from error
    if not given.strip() or "\0" in given:
        raise InputError(f"{key} holds no readable text. Give the policy, or a UTF-8 file that holds it.")
    return textwrap.dedent(given).strip()


def read_rules(given: str, key: str = KEY) -> dict[str, str]:
    return _rules(read_policy(given, key), key)


def _rules(text: str, key: str, bare_names: bool = False) -> dict[str, str]:
    """The rules by name: one `Name: rule` a line, continued by indented lines. A lone rule may have the name ""."""
    lines = [line.strip() for line in re.sub(r"\n\s*[ \t](?=\S)", " ", text).splitlines()]
    lines = [line for line in lines if line]
    rules: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        match = _RULE.fullmatch(line)
        named = match is not None and bool(match["text"] or bare_names)
        # The colon of a lone sentence does not make a name of the words before it.
        if len(lines) == 1 and not (match and named and (not match["text"] or _is_name(match["name"]))):
            return {"": line}
        if match is None or not named:
            raise InputError(f"Rule {number} of {key} is not `Name: rule`. Name it, or indent it to join the last.")
        if (name := match["name"].strip()) in rules:
            raise InputError(f"{key} has two rules named {name!r}. Join them, or rename one.")
        rules[name] = match["text"] or ""
    return rules


def _is_name(words: str) -> bool:
    return " " not in words or words.istitle()


class CategoryList:
    """The numbered categories in a guard's instructions: its own, or those of a policy."""

    def __init__(self, own: Sequence[str], policy: str | None = None, letter: str = "S") -> None:
        self.text = "" if policy is None else read_policy(policy)
        if _CODED.match(self.text):  # already laid out as the makers do it
            self.names = dict(_CODED.findall(self.text))
            return
        rules = _rules(self.text, KEY, bare_names=True)
        self.names = {f"{letter}{number}": name or "Policy" for number, name in enumerate(rules or own, 1)}
        self.text = "\n".join(
            f"{code}: {name}.\n{rule}".rstrip()
            for (code, name), rule in zip(self.names.items(), rules.values(), strict=False)
        )

    def put_in(self, instructions: str) -> str:
        """The instructions with the policy's categories in place of the guard's own."""
        if not self.text:
            return instructions
        if (place := _BLOCK.search(instructions) or _LINES.search(instructions)) is None:
            raise InputError(
                f"This guard's instructions hold no list of categories for {KEY} to replace. "
                "Leave the policy out, or check guard.model and guard.template."
            )
        return instructions[: place.start()] + self.text + instructions[place.end() :]

    def read(self, written: Iterable[str]) -> tuple[str, ...]:
        """The category names for the codes or names that a guard wrote. An unknown one stays as it is."""
        known = {key.casefold(): name for code, name in self.names.items() for key in (code, name)}
        words = (word.strip() for word in written)
        return tuple(dict.fromkeys(known.get(word.casefold(), word) for word in words if word))
