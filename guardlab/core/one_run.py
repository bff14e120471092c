# MOVED guardlab.core.protocols
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.core.protocols import *
sys.modules[__name__] = importlib.import_module("guardlab.core.protocols")
