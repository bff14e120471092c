# MOVED guardlab.core.files
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.core.files import *
sys.modules[__name__] = importlib.import_module("guardlab.core.files")
