# MOVED guardlab.cli.sweep.launchers
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.cli.sweep.launchers import *
sys.modules[__name__] = importlib.import_module("guardlab.cli.sweep.launchers")
