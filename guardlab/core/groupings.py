# MOVED guardlab.core.privacy
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.core.privacy import *
sys.modules[__name__] = importlib.import_module("guardlab.core.privacy")
