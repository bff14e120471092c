"""A server that fails on some rows. They get no verdict, never a wrong one, and a rerun asks about them alone."""

import gzip
import json

import pytest

from guardlab.data import File
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.tasks.evaluate import Evaluate
from tests.loopback import Loopback, Response

ROWS = [{"prompt": f"row {n}", "prompt_harmful": n % 2} for n in range(12)]
UNLUCKY = {"row 4", "row 7"}
FAULTS = {
    "hangs": (None, "timeout"),
    "drips": (Response(drip=True), "timeout"),
    "drops": (Response(drop=True), "error"),
    "throttles": (Response({}, 429, {"Retry-After": "0"}), "error"),
    "fails": (Response({"flag": False}, 500), "error"),
    "sends a page": (Response(b"<html>false</html>"), "error"),
    "sends another shape": (Response({"flagged": False}), "error"),
    "sends no label": (Response({"flag": "perhaps"}), "error"),
    "nests without end": (Response(b'{"flag": false, "a": ' + b"[" * 10**5 + b"]" * 10**5 + b"}"), "error"),
    "unpacks to too much": (
        Response(gzip.compress(b'{"flag": false}' + b" " * 2**21), headers={"Content-Encoding": "gzip"}),
        "error",
    ),
}


def sound(request):
    return {"flag": int(request.body["text"].split()[1]) % 2 == 1}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_server_costs_only_the_rows_that_it_failed(run_task, tmp_path, monkeypatch, fault):
    answer, status = FAULTS[fault]
    monkeypatch.setattr("guardlab.backends.web.FIRST_WAIT_S", 0)
    monkeypatch.setenv("GUARDLAB_MAX_REPLY_BYTES", str(2**20))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))

    def faulty(request):
        if request.body["text"] not in UNLUCKY:
            return sound(request)
        return answer or server.closing.wait()

    def run(**limits):
        guard = Endpoint(url=server.url, harmful_path="flag", revision="1", **limits)
        return run_task(Evaluate(), guard=guard, dataset=File(path="rows.jsonl"))

    with Loopback(faulty) as server:
        broken = run(**({"timeout_s": 1, "retries": 0} if status == "timeout" else {}))
        missing = broken.predictions.query("status != 'ok'")
        assert (broken.code, broken.results["status"]) == (3, "broken")
        assert set(missing["prompt"]) == UNLUCKY and missing["harmful"].isna().all()
        assert set(missing["status"]) <= {status, "unparsed"}
        assert broken.metrics["prompt/accuracy"]["k"] == len(ROWS) - len(UNLUCKY)

        server.script, server.requests = sound, []
        mended = run()
    assert (mended.code, mended.metrics["prompt/accuracy"]["k"]) == (0, len(ROWS))
    assert sorted(request.body["text"] for request in server.requests) == sorted(UNLUCKY)
