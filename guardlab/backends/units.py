# MOVED guardlab.backends.mask
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.backends.mask import *
sys.modules[__name__] = importlib.import_module("guardlab.backends.mask")
