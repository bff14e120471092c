"""The checks of `task=check`."""
