# MOVED guardlab.perturb.insertion
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.perturb.insertion import *
sys.modules[__name__] = importlib.import_module("guardlab.perturb.insertion")
