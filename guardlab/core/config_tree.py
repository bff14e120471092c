"""The path of the config tree."""

from pathlib import Path

# The wheel holds conf/ inside the package. A checkout holds it at its top.
_PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (_PACKAGE / "conf").is_dir()
CONF = (_PACKAGE if INSTALLED else _PACKAGE.parent) / "conf"
