# MOVED guardlab.data.curation.stored
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.data.curation.stored import *
sys.modules[__name__] = importlib.import_module("guardlab.data.curation.stored")
