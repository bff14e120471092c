# MOVED guardlab.core.console
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.core.console import *
sys.modules[__name__] = importlib.import_module("guardlab.core.console")
