# MOVED guardlab.tasks.replay.tokens
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.tasks.replay.tokens import *
sys.modules[__name__] = importlib.import_module("guardlab.tasks.replay.tokens")
