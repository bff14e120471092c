# MOVED guardlab.data.curation.contamination
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.data.curation.contamination import *
sys.modules[__name__] = importlib.import_module("guardlab.data.curation.contamination")
