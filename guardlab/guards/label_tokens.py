# MOVED guardlab.guards.generative
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.guards.generative import *
sys.modules[__name__] = importlib.import_module("guardlab.guards.generative")
