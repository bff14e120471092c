# MOVED guardlab.cli.main
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.cli.main import *
sys.modules[__name__] = importlib.import_module("guardlab.cli.main")
