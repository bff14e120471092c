from functools import cache

import pytest

from tests.faults import jobs, victim

_PHASES = (
    "PythonGuard.judge",
    "PaddedClassifier.classify",
    "run_fit",
    "WholeCheckpoints.save_checkpoint",
    "fold",
    "write_report",
)


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """The jobs' inputs, and the one cache of the test's victims and of its runs in this process."""
    monkeypatch.setenv("GUARDLAB_CACHE", str(tmp_path / "cache"))
    return jobs.lay_out(tmp_path, tmp_path_factory)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """Gives the process of a job that met no fault, and its run folder."""

    @cache
    def run(job):
        folder = jobs.lay_out(tmp_path_factory.mktemp("undisturbed"), tmp_path_factory)
        done = victim.run(folder, job, measure=_PHASES)
        assert done.code == 0, done.output
        return done, folder / "run"

    return run
