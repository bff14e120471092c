# MOVED guardlab.tasks.steps.plan
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.tasks.steps.plan import *
sys.modules[__name__] = importlib.import_module("guardlab.tasks.steps.plan")
