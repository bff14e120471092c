# MOVED guardlab.config.catalog
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.config.catalog import *
sys.modules[__name__] = importlib.import_module("guardlab.config.catalog")
