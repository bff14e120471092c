import shutil

import pytest

from tests.shipping.runs import DATA, write_data
from tests.taught_guards import taught


@pytest.fixture
def run(run_guardlab, tmp_path):
    write_data(tmp_path)
    return lambda *overrides: run_guardlab(*DATA, *overrides)


@pytest.fixture
def tiny(tmp_path, tmp_path_factory):
    """The overrides for a classifier whose weights this test may edit."""
    shutil.copytree(taught("classifier", tmp_path_factory), tmp_path / "tiny")
    return "guard=classifier", "guard.model=tiny"
