from guardlab.tasks.build.generating import Generator

__all__ = ["Generator"]
