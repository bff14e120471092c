# MOVED guardlab.data.published.responses
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.data.published.responses import *
sys.modules[__name__] = importlib.import_module("guardlab.data.published.responses")
