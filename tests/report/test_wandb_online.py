"""The real W&B client against a loopback server. In processes of their own, since a stall may come at exit."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from guardlab.report.wandb_logger import RUN_FILE, WandbLogger
from tests.report.wandb_files import read_run, read_runs
from tests.report.wandb_server import serving

pytestmark = pytest.mark.slow  # each starts Python and W&B's service

REPO = Path(__file__).parents[2]
GENEROUS = 240
JOBS = """
import sys
from pathlib import Path
import wandb
from guardlab.report.wandb_logger import WandbLogger
from tests.report.samples import repair

def unhurried(init=wandb.init, **arguments):  # a busy machine must not pass for a server that fails at the start
    arguments["settings"].init_timeout = 200
    return init(**arguments)

if sys.argv[2] == "starts":
    wandb.init = unhurried
for number, patience in enumerate((0.5, 3600)):
    folder = Path(sys.argv[1], str(number))
    folder.mkdir()
    (folder / "mask.safetensors").write_bytes(b"mask")
    with WandbLogger(timeout_s=patience).open({"seed": number}, folder) as log:
        print("started", flush=True)
        sys.stdin.readline()
        log.curves({"loss": 1.0}, 0)
        log.results(repair().to_dict())
"""


@pytest.fixture
def server():
    with serving() as server:
        yield server


def sweep_of_two(server, folder, meanwhile=None):
    """The second job would wait for longer than the test does, if it tried the server again."""
    (folder / "multirun.yaml").touch()
    command = [sys.executable, "-c", JOBS, str(folder), "starts" if meanwhile else "fails"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=REPO, env=server.environment(), text=True, **pipes) as process:
        watchdog = threading.Timer(GENEROUS, process.kill)
        watchdog.start()
        try:
            process.stdout.readline()
            if meanwhile:
                meanwhile()
            warnings = process.communicate("\n\n")[1]
        finally:
            watchdog.cancel()
            process.kill()
    assert process.returncode == 0, warnings
    assert "out of reach for another job" in warnings
    return warnings


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
def test_a_server_that_never_answers_leaves_whole_offline_runs(server, tmp_path, fault):
    server.hangs = True
    if fault == "refuses":
        server.die()
    assert "W&B is out of reach" in sweep_of_two(server, tmp_path)
    runs = read_runs(tmp_path)
    assert [(run.summary["status"], run.exit_code, run.group) for run in runs] == [("done", 0, tmp_path.name)] * 2


@pytest.mark.parametrize("fault", ["dies", "hangs"])
def test_a_server_that_fails_in_mid_run(server, tmp_path, fault):
    fail = server.die if fault == "dies" else lambda: setattr(server, "hangs", True)
    assert "W&B did not finish its run" in sweep_of_two(server, tmp_path, fail)
    assert list(server.runs) == [json.loads((tmp_path / "0" / RUN_FILE).read_text())["id"]]
    assert read_run(tmp_path).config["seed"] == 1


def test_offline_pieces_sync_into_one_run_which_goes_on_online(server, tmp_path):
    import wandb

    for steps in ((0, 1), (2, 3)):
        with WandbLogger().open({}, tmp_path) as log:
            for step in steps:
                log.curves({"loss": 1.0}, step)
    wandb.teardown()
    first, second = read_runs(tmp_path)
    script = f"""
from wandb.cli.cli import cli
from guardlab.report.wandb_logger import WandbLogger
cli(["sync", {str(second.path.parent)!r}, {str(first.path.parent)!r}], standalone_mode=False)
with WandbLogger(timeout_s={GENEROUS}).open({{}}, {str(tmp_path)!r}) as log:
    log.curves({{"loss": 1.0}}, 4)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=server.environment(), timeout=GENEROUS, check=True)
    assert list(server.runs) == [first.id]
    assert [(line["_step"], line["step"]) for line in server.history(first.id)] == [(n, n) for n in range(5)]
