"""Loading a dataset that is configured under another key than `dataset`."""

import re
from collections.abc import Callable
from dataclasses import replace

from guardlab.core.errors import InputError
from guardlab.core.records import Data

_KEY = re.compile(
    r"(?<![\w./-])dataset(?=\.(?:columns|labels|unread|think_tags|encoding|sheet|path|sha256|where|parts)\b)"
)


def load_under(key: str, load: Callable[[], Data]) -> Data:
    """The rows, with `key` in every cure. Pasted as `dataset.`, a cure would change the evaluation data instead."""
    try:
        data = load()
    except InputError as error:
        error.args = (_KEY.sub(lambda _: key, str(error)),)
        raise
    return replace(data, notes=[_KEY.sub(lambda _: key, note) for note in data.notes])
