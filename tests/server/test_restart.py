"""Records outlive the server; jobs do not."""

import json
import os
import signal
import sys

import httpx
import psutil

from guardlab.server.supervisor import Supervised
from tests.server.served import TOKEN, alive, served, until

PRESETS = {"hang": ["hang=true"], "withdrawn": ["seed=1"]}


def test_a_killed_server_takes_its_job_with_it_and_the_next_goes_on(tmp_path):
    with served(tmp_path, {"presets": PRESETS}) as first:
        done = first.finish()
        running, processes = first.hang()
        withdrawn, queued, damaged = first.submit(presets=["withdrawn"]), first.submit(seed=7), first.submit()
        first.process.kill()
        until(lambda: not any(map(alive, processes)))
    assert (first.folder / running / "run" / "results.json").exists()  # which must not make it done
    (first.folder / damaged / "job.json").write_text("{")

    with served(tmp_path, {"presets": {"hang": PRESETS["hang"]}}) as second:
        assert second.job(done["id"]) == done
        assert [second.job(running)[key] for key in ("state", "files")] == ["interrupted", []]
        assert "seed=7" in second.results(second.ended(queued))["arguments"]
        assert "no preset named 'withdrawn'" in second.job(withdrawn)["detail"]
        assert second.total() == 4


def test_a_stopped_server_ends_its_job_and_keeps_its_queue(tmp_path):
    with served(tmp_path, {"presets": PRESETS}, token=TOKEN) as server:
        assert "GUARDLAB_TOKEN" not in server.results(server.finish())["variables"]
        running, processes = server.hang()
        queued = server.submit()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
        until(lambda: not any(map(alive, processes)))
    states = [json.loads((server.folder / job / "job.json").read_text())["state"] for job in (running, queued)]
    assert states == ["interrupted", "queued"]


def test_a_folder_or_a_port_in_use_is_refused(server, run_guardlab, monkeypatch):
    monkeypatch.delenv("GUARDLAB_TOKEN", raising=False)
    port = f"task.port={httpx.URL(server.url).port}"
    run = run_guardlab("task=serve", f'task.folder="{server.folder}"', port)
    assert (run.code, "Another server is using" in run.output) == (2, True)
    run = run_guardlab("task=serve", port)
    assert (run.code, "Choose another task.host or task.port" in run.output) == (2, True)


def test_a_job_that_ignores_sigterm_is_killed(tmp_path):
    deaf = "import os, signal, time; signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); time.sleep(300)"
    process = Supervised([sys.executable, "-S", "-c", deaf], tmp_path / "log", os.environ, grace_s=0.1)
    job = psutil.Process(int(until((tmp_path / "log").read_text)))
    process.stop()
    assert process.wait() is None
    until(lambda: not alive(job))
