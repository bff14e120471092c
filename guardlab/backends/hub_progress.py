"""Keeps the hub client silent while it only finds files in its cache. Importing this imports that client."""

import logging
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

_QUIET_SECONDS = 3.0

# The hub answers each look-up without a token by advising one. Our errors say when one is needed.
logging.getLogger("huggingface_hub.utils._http").addFilter(lambda it: "unauthenticated requests" not in it.getMessage())


class LateBar(tqdm):
    """A progress bar that appears only once the work has proved slow, as a real download is."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{**options, "delay": _QUIET_SECONDS})  # type: ignore[no-untyped-call]

    def display(self, *arguments: Any, **options: Any) -> Any:
        # `delay` alone does not hold back the redrawing that the client asks for.
        return self.format_dict["elapsed"] >= self.delay and super().display(*arguments, **options)
