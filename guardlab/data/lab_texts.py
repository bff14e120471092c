# MOVED guardlab.data.lab
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.data.lab import *
sys.modules[__name__] = importlib.import_module("guardlab.data.lab")
