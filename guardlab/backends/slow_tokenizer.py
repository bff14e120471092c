# MOVED guardlab.backends.tokenization
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.backends.tokenization import *
sys.modules[__name__] = importlib.import_module("guardlab.backends.tokenization")
