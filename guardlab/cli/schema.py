"""The config checker, under the name by which it was released."""

from guardlab.tasks.schema import Checker, Component, build

__all__ = ["Checker", "Component", "build"]
