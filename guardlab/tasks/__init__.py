"""The tasks. Each takes a Job and returns Results, and none knows of Hydra. `steps` holds what they share."""
