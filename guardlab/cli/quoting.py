# MOVED guardlab.config.overrides
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.config.overrides import *
sys.modules[__name__] = importlib.import_module("guardlab.config.overrides")
