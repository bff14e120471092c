# MOVED guardlab.guards.windowed
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.guards.windowed import *
sys.modules[__name__] = importlib.import_module("guardlab.guards.windowed")
