# MOVED guardlab.tasks.build.chat
# ruff: noqa
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardlab.tasks.build.chat import *
sys.modules[__name__] = importlib.import_module("guardlab.tasks.build.chat")
