# MOVED guardlab.data.published.refusals
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.data.published.refusals import *
sys.modules[__name__] = importlib.import_module("guardlab.data.published.refusals")
