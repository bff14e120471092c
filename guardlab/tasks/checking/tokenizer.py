# MOVED guardlab.tasks.check.checks
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.tasks.check.checks import *
sys.modules[__name__] = importlib.import_module("guardlab.tasks.check.checks")
