"""Prompt templates. A maker's text is never shipped: it is fetched from their pinned commit, checked and cached."""

import ast
import hashlib
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from guardlab.core.errors import InputError
from guardlab.core.files import atomic, cache_dir, download
from guardlab.core.text_files import read_text
from guardlab.formats.base import Format
from guardlab.formats.user_policy import Verbatim

CHECKPOINT_TEMPLATE = "prompt_template.txt"  # in a checkpoint: the text that it was trained with


@dataclass(frozen=True)
class MakerText:
    """A string constant in a maker's Python file."""

    url: str
    constant: str  # a name, or an entry of a dictionary as NAME['key']
    sha256: str
    edit: str = ""  # what a user who saves the text must change in it

    def fetch(self) -> str:
        with suppress(OSError):
            content = (cache_dir("templates") / self.sha256).read_bytes()
            if hashlib.sha256(content).hexdigest() == self.sha256:
                return content.decode()
        edit = f", {self.edit}" if self.edit else ""
        cure = f"Save the value of {self.constant} from that file as text{edit}, and pass guard.template=FILE."
        try:
            text = self.extract(download(self.url).decode())
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"Could not fetch the guard's prompt text from {self.url} ({error}). {cure}") from error
        if hashlib.sha256(text.encode()).hexdigest() != self.sha256:
            raise InputError(f"The prompt text at {self.url} is not the one that guardlab expects. {cure}")
        with atomic(cache_dir("templates") / self.sha256) as scratch:
            scratch.write_bytes(text.encode())
        return text

    def extract(self, source: str) -> str:
        """The text, given the content of the file at `url`. The file is parsed and never run."""
        name, _, key = self.constant.removesuffix("']").partition("['")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                value = ast.literal_eval(node.value)
                return str(value.get(key) if isinstance(value, dict) else value)
        raise ValueError(f"it does not define {self.constant}")


@dataclass(frozen=True)
class GuardrailsPrompt(MakerText):
    """The content of one task in a prompts.yml of NeMo Guardrails."""

    edit: str = "with {prompt} for {{ user_input }} and {response} for {{ bot_response }}"

    def extract(self, source: str) -> str:
        try:
            tasks = {prompt["task"].partition(" ")[0]: prompt for prompt in yaml.safe_load(source)["prompts"]}
            return str(tasks[self.constant]["content"])
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"it does not define {self.constant}") from error

    def template(self) -> str:
        return self.fetch().replace("{{ user_input }}", "{prompt}").replace("{{ bot_response }}", "{response}")


def read_template(given: str | Path, slots: tuple[str, ...] = ()) -> str:
    if isinstance(given, Verbatim):
        return str(given)
    try:
        text = read_text(path := Path(given).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the template {path} ({error}). Give a UTF-8 file as guard.template.") from error
    if missing := [slot for slot in slots if slot not in text]:
        raise InputError(f"The template {path} lacks {' and '.join(missing)}. Put that where the text should go.")
    return text


class Templated(Format):
    """A format whose input is a fixed text with placeholders for the prompt and the response."""

    _template = ""

    @abstractmethod
    def default_template(self) -> str: ...

    def prepare(self, checkpoint: Path, template: str | None) -> None:
        path = checkpoint / CHECKPOINT_TEMPLATE
        given = template or (path if path.is_file() else None)
        self._template = read_template(given, ("{prompt}", "{response}")) if given else self.default_template()

    def files(self) -> dict[str, str]:
        return {CHECKPOINT_TEMPLATE: self._template}
