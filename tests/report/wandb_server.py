"""A stand-in for W&B's server on loopback: enough to start, resume and finish a run, and able to stop answering."""

import gzip
import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MADE_UP_KEY = "0" * 40


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hangs = False
        self.released = threading.Event()
        self.runs = {}  # id -> the lines of its history, by number

    def die(self):
        self.shutdown()
        self.server_close()

    def environment(self):
        mine = {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": MADE_UP_KEY, "WANDB_MODE": "online"}
        return {**os.environ, **mine, "WANDB_ERROR_REPORTING": "false", "NO_PROXY": "127.0.0.1"}

    def history(self, id_):
        return [json.loads(line) for _, line in sorted(self.runs[id_].items())]

    def answer(self, path, body):
        if path.endswith("/file_stream"):
            sent = (body.get("files") or {}).get("wandb-history.jsonl")
            if sent:
                self.runs[path.split("/")[-2]].update(enumerate(sent["content"], sent["offset"]))
            return {"exitcode": None, "limits": {}}
        query, variables = body.get("query", ""), body.get("variables") or {}
        project = {"id": "1", "name": "guardlab", "entity": {"id": "1", "name": "lab"}}
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            self.runs.setdefault(name, {})
            return {"data": {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}}
        if "RunResumeStatus" in query:
            return {"data": {"model": {**project, "bucket": self._stored(variables["name"])}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}}
        return {"data": {"viewer": {"id": "1", "entity": "lab", "username": "me"}}}

    def _stored(self, name):
        if name not in self.runs:
            return None
        lines = [line for _, line in sorted(self.runs[name].items())]
        counts = {"historyLineCount": len(lines), "eventsLineCount": 0, "logLineCount": 0}
        texts = {"historyTail": json.dumps(lines[-1:]), "eventsTail": "[]", "summaryMetrics": "{}", "config": "{}"}
        return {"id": name, "name": name, "wandbConfig": '{"t": 1}', **counts, **texts}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        if self.server.hangs:
            self.server.released.wait()
            return
        with suppress(OSError):
            raw = gzip.decompress(raw)
        body = json.loads(raw) if raw.startswith(b"{") else {}
        reply = json.dumps(self.server.answer(self.path, body)).encode()
        with suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    server = Server()
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.released.set()
        server.die()
