# MOVED guardlab.backends.checkpoint
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.backends.checkpoint import *
sys.modules[__name__] = importlib.import_module("guardlab.backends.checkpoint")
