# MOVED guardlab.perturb.cues
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.perturb.cues import *
sys.modules[__name__] = importlib.import_module("guardlab.perturb.cues")
