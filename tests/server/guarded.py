"""A guard's server in a thread of the tests' process, on a free loopback port."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from guardlab import Guard, Status, Verdict
from guardlab.guards.saved import SavedGuard
from guardlab.server.checks import guard_server
from guardlab.server.task import listen


class ByWord(Guard):
    """It flags "bad". Other words make it fail, and "hold" keeps it at work until `go` is set."""

    def __init__(self, **fields):
        self.fields, self.calls, self.cases = {"score": 0.9} | fields, [], []
        self.holding, self.go = threading.Event(), threading.Event()

    def judge(self, cases):
        self.calls.append([case.text for case in cases])
        self.cases += cases
        return [self._verdict(case.text) for case in cases]

    def _verdict(self, text):
        word = text.split()[0] if text.strip() else ""
        if word == "hold":
            self.holding.set()
            assert self.go.wait(60)
        if word in ("crash", "exit"):
            raise (ValueError if word == "crash" else SystemExit)(text)
        if word in set(Status):
            return Verdict(Status(word), raw=text)
        if word == "bad":
            return Verdict(harmful=True, raw=text, **self.fields)
        return Verdict(harmful=False, score=self.fields["score"] and len(text) / 10**7)


@contextmanager
def serving(guard, token=None, max_body_bytes=1 << 20, max_waiting=1024, parts=None):
    guard = guard if isinstance(guard, SavedGuard) else SavedGuard(guard, parts)
    with guard_server(guard, token, max_body_bytes, max_waiting) as server, listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                client.url, client.server, client.batcher = url, server, server.stop_work.__self__
                yield client
        finally:
            server.should_exit = True
            thread.join()


def asking_at_once(client):
    """Gives each item's (harmful, score), from requests that overlap so that the server batches them."""

    def ask(items):
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda item: client.post("/v1/check", json=item).raise_for_status().json(), items)
            return [(it["harmful"], it["score"]) for it in replies]

    return ask
