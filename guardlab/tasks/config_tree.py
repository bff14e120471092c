"""Where the overlays of the config tree lie."""

from guardlab.core.config_tree import CONF, INSTALLED

OVERLAYS = ("experiments", "multirun")
OVERLAY_ROOT = CONF if INSTALLED else CONF.parent  # the wheel holds them inside conf/, a checkout beside it
