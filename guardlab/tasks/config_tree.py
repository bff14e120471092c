"""Where the config tree lies."""

from pathlib import Path

OVERLAYS = ("experiments", "multirun")

# The wheel holds conf/ inside the package, with the overlays inside it. A checkout holds all three at its top.
_PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (_PACKAGE / "conf").is_dir()
CONF = (_PACKAGE if INSTALLED else _PACKAGE.parent) / "conf"
OVERLAY_ROOT = CONF if INSTALLED else CONF.parent  # holds experiments/ and multirun/
