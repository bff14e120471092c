# MOVED guardlab.metrics.intervals
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.metrics.intervals import *
sys.modules[__name__] = importlib.import_module("guardlab.metrics.intervals")
