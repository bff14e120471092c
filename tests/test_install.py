"""Installed from a git URL, by way of a wheel, guardlab is whole and runs from any folder without the checkout."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPO = Path(__file__).resolve().parents[1]
# Each folder that ships, and its place in the package.
SHIPPED = {"guardlab": "", "conf": "conf", "experiments": "conf/experiments", "multirun": "conf/multirun"}
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment's folder, and the files that its package should have. The source is gone by then."""
    root = tmp_path_factory.mktemp("install")
    source, expected = root / "source", {}
    for name, place in SHIPPED.items():
        shutil.copytree(REPO / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {place / path: content for path, content in files(source / name).items()}
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPO / name, source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        call("git", *identity, *step, cwd=source)

    # It borrows our dependencies. Python reads no .pth file in a borrowed folder, so the editable copy stays out.
    venv.create(home := root / "venv", symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = [*OFFLINE, "--ignore-installed", "--no-compile"]
    call(home / "bin/python", "-m", "pip", "install", *options, f"git+{source.as_uri()}", cwd=root)
    shutil.rmtree(source)
    return home, expected


def results(folder):
    assert "<table" in (folder / "report.html").read_text(encoding="utf-8")
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def test_the_copy_that_runs_is_the_installed_one_and_has_every_file(installed, tmp_path):
    home, expected = installed
    probe = "import guardlab, json, sys; print(json.dumps([guardlab.__path__[0], sys.path]))"
    package, search_path = json.loads(call(home / "bin/python", "-c", probe, cwd=tmp_path))
    assert Path(package).is_relative_to(home)
    assert str(REPO) not in search_path
    found = files(Path(package))
    assert sorted(found) == sorted(expected)
    assert [path for path in expected if found[path] != expected[path]] == []


def test_the_main_job_runs(installed, tmp_path):
    call(installed[0] / "bin/guardlab", "guard=keywords", "dataset.limit=20", "logger=none", cwd=tmp_path)
    (folder,) = (tmp_path / "outputs").iterdir()
    assert results(folder)["metrics"]["response/dfr@3/head"]["n"] > 0


def test_an_experiment_that_reads_a_shipped_file_runs_as_a_shipped_sweep(installed, tmp_path):
    overlays = ["+experiments=lab/decode_embedded", "+multirun=seeds", "seed=1,2"]
    small = ["guard=keywords", "~guard.model", "dataset=sample", "dataset.limit=4", "logger=none"]
    call(installed[0] / "bin/python", "-m", "guardlab", *overlays, *small, cwd=tmp_path)
    for job in "01":
        assert "prompt/fpr/plain" in results(tmp_path / "outputs/sweeps/seeds" / job)["baseline"]
