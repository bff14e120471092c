# TEMPORARY: tasks/attacking/ goes with tasks/gate_warnings.py, which runs.health.warnings_of replaces.
# ruff: noqa
from guardlab.runs import health

notes = health.attack_notes


def truncation(calls, role):  # type: ignore[no-untyped-def]
    return health._partial_readings(calls.assign(status="error"), role)
