"""The steps of `task=choose`."""
