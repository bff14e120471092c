# MOVED guardlab.training.callbacks
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.training.callbacks import *
sys.modules[__name__] = importlib.import_module("guardlab.training.callbacks")
