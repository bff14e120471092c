# MOVED guardlab.backends.local
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.backends.local import *
sys.modules[__name__] = importlib.import_module("guardlab.backends.local")
