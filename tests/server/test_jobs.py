"""A job's life, over a real socket."""

import pytest

from tests.server.served import alive, hanging, until


@pytest.fixture(scope="module")
def run(server):
    return server.finish()


@pytest.mark.parametrize(
    ("preset", "state", "code"),
    [
        ("exit_0", "done", 0),
        ("exit_1", "broken", 1),
        ("exit_2", "rejected", 2),
        ("exit_3", "broken", 3),
        ("exit_4", "broken", 4),
        ("bare_0", "broken", 0),
    ],
)
def test_a_runs_exit_code_gives_its_state(server, preset, state, code):
    job = server.finish(presets=[preset])
    assert (job["state"], job["exit_code"], job["decision"]) == (state, code, None)
    assert (job["detail"] is None) == (state == "done")


@pytest.mark.parametrize(
    ("policy", "state", "decision"),
    [
        ("exit_0", "done", "pass"),
        ("exit_1", "done", "fail"),
        ("exit_4", "done", "inconclusive"),
        ("exit_2", "rejected", None),
        ("exit_3", "broken", None),
        ("bare_0", "broken", None),
        ("bare_1", "broken", None),
    ],
)
def test_a_gates_exit_code_gives_its_decision(server, run, policy, state, decision):
    job = server.finish("gate", run=run["id"], policy=policy)
    assert (job["state"], job["decision"]) == (state, decision)


def test_only_a_run_that_is_done_can_be_gated_or_compared(server, run):
    broken, gate = server.finish(presets=["exit_3"]), server.finish("gate", run=run["id"], policy="exit_0")
    for other, status in [(broken["id"], 409), (gate["id"], 409), ("0" * 32, 404)]:
        for request in (
            {"task": "gate", "run": other, "policy": "exit_0"},
            {"task": "gate", "run": run["id"], "baseline": other, "policy": "exit_0"},
            {"task": "compare", "runs": [run["id"], other]},
        ):
            assert server.post("/v1/jobs", json=request).status_code == status


def test_the_queue_is_bounded_and_keeps_its_order(server):
    (first, processes), (second, _) = server.hang(), server.hang()
    third, fourth = server.submit(presets=["hang"]), server.submit()
    assert [server.job(job)["state"] for job in (first, second, third, fourth)] == ["running"] * 2 + ["queued"] * 2
    before = server.total()
    refused = server.post("/v1/jobs", json={"task": "evaluate"})
    assert (refused.status_code, refused.headers["Retry-After"], server.total()) == (429, "30", before)

    assert all(map(alive, processes))
    cancelled = server.post(f"/v1/jobs/{first}/cancel").json()
    assert (cancelled["state"], cancelled["exit_code"], cancelled["files"]) == ("cancelled", None, [])
    until(lambda: not any(map(alive, processes)))
    hanging(server.folder / third / "run")
    assert [server.job(job)["state"] for job in (second, third, fourth)] == ["running", "running", "queued"]

    for job in (fourth, fourth, third, second):
        assert server.post(f"/v1/jobs/{job}/cancel").json()["state"] == "cancelled"
    assert not (server.folder / fourth / "run").exists()
    assert server.get(f"/v1/jobs/{first}/files/results.json").status_code == 404


def test_an_ended_job_cannot_be_cancelled(server, run):
    assert server.post(f"/v1/jobs/{run['id']}/cancel").status_code == 409
    assert server.job(run["id"]) == run


@pytest.mark.parametrize(("killed", "code"), [("job", -9), ("keeper", None)])
def test_a_killed_job_is_broken_and_leaves_no_process(server, killed, code):
    job_id, processes = server.hang()
    (processes[0] if killed == "job" else processes[0].parent()).kill()
    job = server.ended(job_id)
    assert (job["state"], job["exit_code"]) == ("broken", code)
    until(lambda: not any(map(alive, processes)))


def test_the_list_is_filtered_and_paged_newest_first(server, run):
    older, newer = (server.finish("compare", runs=[run["id"]] * 2) for _ in range(2))
    server.finish(presets=["exit_2"])
    pages = [server.get("/v1/jobs", params={"task": "compare", "limit": 1, "offset": n}).json() for n in (0, 1)]
    assert [page["jobs"] for page in pages] == [[newer], [older]]
    assert 2 <= pages[0]["total"] < server.total()
    assert {job["state"] for job in server.get("/v1/jobs?state=rejected").json()["jobs"]} == {"rejected"}


def test_only_named_files_without_row_text_are_served(server, run):
    base = f"/v1/jobs/{run['id']}"
    assert run["files"] == ["results.json", "report.html"]
    policy = server.get(f"{base}/files/report.html").headers["Content-Security-Policy"]
    assert policy.startswith("sandbox allow-same-origin allow-downloads; default-src 'none';")
    for path in ("log", "files/rows.html", "run/rows.html", "files/predictions.parquet", "files/config.yaml"):
        reply = server.get(f"{base}/{path}")
        assert (reply.status_code, "task.share_text" in reply.text) == (403, True)
    for name in ("other.txt", "junit.xml", "..%2Flog.txt", "%2E%2E", "results.json%00", "PREDICTIONS.PARQUET"):
        assert server.get(f"{base}/files/{name}").status_code == 404


def test_results_that_cannot_be_checked_for_private_slices_are_held_back(server):
    job = server.finish(presets=["unreadable"])
    assert (job["files"], server.get(f"/v1/jobs/{job['id']}/files/results.json").status_code) == ([], 404)
