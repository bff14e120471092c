from guardlab.tasks.build.annotating import Annotator

__all__ = ["Annotator"]
