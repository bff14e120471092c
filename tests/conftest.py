import gc
import inspect
import json
import sys
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from guardlab import InputError

REPO = Path(__file__).resolve().parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # imports and Hydra make objects by the million, and collecting every 700 is slow


def pytest_collection_modifyitems(items):
    """Folders of quick files go last, so that neither of `make test`'s workers waits long for the other at the end."""
    items.sort(key=lambda item: item.path.parent.name in ("data", "formats", "perturb"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that torch and transformers have imported


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """One parent for thousands of folders, as pytest lists all of its own to number the next."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def isolated(homes, monkeypatch):
    """No test touches the user's cache or W&B account, reports home, or waits for the disk."""
    home = Path(tempfile.mkdtemp(dir=homes))
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setenv("GUARDLAB_CACHE", str(home / "cache"))
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(home / "wandb"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    for name in ("WANDB_API_KEY", "HYDRA_FULL_ERROR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module", autouse=True)
def own_imports(tmp_path_factory):
    """Many files write a `mine.py`. None may import another's, as the files that share a worker differ between runs."""
    path, loaded = list(sys.path), set(sys.modules)
    yield
    sys.path[:] = path
    for name in sys.modules.keys() - loaded:
        file = inspect.getattr_static(sys.modules[name], "__file__", "")  # which wakes no lazy module
        if str(file).startswith(str(tmp_path_factory.getbasetemp())):
            del sys.modules[name]


@pytest.fixture(scope="session")
def shared_data():
    """Public datasets whose licences keep them out of the repository."""
    folder = REPO.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@dataclass
class Run:
    code: int
    output: str  # standard output, then standard error
    folder: Path

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text(encoding="utf-8"))

    @property
    def metrics(self):
        return self.results["metrics"]

    @property
    def predictions(self):
        import pandas as pd

        return pd.read_parquet(self.folder / "predictions.parquet")


@pytest.fixture
def run_guardlab(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, from tmp_path. By default: a new folder, all output and no W&B."""
    from guardlab.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "200")
    numbers = count()

    def run(*overrides):
        arguments = [str(override) for override in overrides]
        given = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
        folder = tmp_path / given.get("hydra.run.dir", given.get("hydra.sweep.dir", f"run{next(numbers)}"))
        defaults = {"logger": "none", "verbose": "true", "hydra.run.dir": folder, "hydra.sweep.dir": folder}
        capsys.readouterr()
        code = main([*arguments, *(f"{key}={value}" for key, value in defaults.items() if key not in given)])
        return Run(code, "".join(capsys.readouterr()), folder)

    return run


@pytest.fixture
def run_task(tmp_path, monkeypatch, capsys):
    """Execute a task on components given as objects, as in `run_task(Evaluate(), guard=KeywordGuard(), seed=1)`."""
    from guardlab.cli.failures import report_failure
    from guardlab.tasks.execute import execute
    from tests.jobs import job_of

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    numbers = count()

    def run(task, folder=None, **given):
        folder = tmp_path / (folder or f"job{next(numbers)}")
        capsys.readouterr()
        try:
            code = execute(job_of(task, folder, **{"verbose": True, **given}))
        except InputError as error:
            code = report_failure(error)
        return Run(code, "".join(capsys.readouterr()), folder)

    return run
