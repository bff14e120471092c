# MOVED guardlab.server.store
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.server.store import *
sys.modules[__name__] = importlib.import_module("guardlab.server.store")
