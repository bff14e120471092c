# MOVED guardlab.cli.sweep.resume
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.cli.sweep.resume import *
sys.modules[__name__] = importlib.import_module("guardlab.cli.sweep.resume")
