"""The steps of `task=attack`."""
