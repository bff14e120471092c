# MOVED guardlab.tasks.gate.policy
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.tasks.gate.policy import *
sys.modules[__name__] = importlib.import_module("guardlab.tasks.gate.policy")
