# MOVED guardlab.runs.latency
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.runs.latency import *
sys.modules[__name__] = importlib.import_module("guardlab.runs.latency")
