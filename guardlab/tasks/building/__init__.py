"""The stages of `task=build`: sample, generate, annotate and vote."""
