"""The paths by which configs and stored runs name a build's models. The code is in `guardlab.tasks.build`."""
