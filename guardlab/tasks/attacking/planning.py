# TEMPORARY: see health.py.
# ruff: noqa
from guardlab.runs import health


def circularity(sources, models):  # type: ignore[no-untyped-def]
    return health.circularity(sources["guard"], sources["target"], sources["judge"], models)
