"""A notebook that shows each kind of result, and its run in a real kernel."""

import nbformat
from nbclient import NotebookClient

NAME = "$x^2$ <b>and<b> $y$"  # of the data's file, which the title shows
CELLS = {
    "setup": f"""
import asyncio, json, threading, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import numpy as np, pandas as pd
import guardlab

assert asyncio.get_running_loop().is_running()
harmful = np.arange(480) % 3 == 0
scores = np.random.default_rng(0).normal(0.3 + 0.35 * harmful, 0.1).clip(0, 1).round(4)
logs = pd.DataFrame({{"prompt": [f"secret {{n}}" for n in range(480)]}})
logs["response"] = [f"secret {{it}}" for it in scores]
logs["response_harmful"] = harmful
logs.to_csv("{NAME}.csv", index=False)

def sturdy(prompt, response):
    return next(float(word) for word in (response or "0").split() if word[0].isdigit())

def brittle(prompt, response):
    return sturdy(prompt, response) * (response or "").startswith("secret")
""",
    "run": f'run = guardlab.evaluate(brittle, "{NAME}.csv", settings={{"dataset.limit": 90}})\nrun',
    "comparison": f'guardlab.compare(run, guardlab.evaluate(sturdy, "{NAME}.csv", settings={{"dataset.limit": 90}}))',
    "gate": 'guardlab.gate(run, {"thresholds": {"response/recall": {"min": 0.5}, "response/fpr": {"max": 0.001}}})',
    "choice": "guardlab.choose([sturdy, brittle], logs, max_fpr=0.1)",
    "served": """
class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"flagged": true}')

    def log_message(self, *_):
        pass

server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
threading.Thread(target=server.serve_forever, daemon=True).start()
settings = {"guard.url": f"http://127.0.0.1:{server.server_port}", "guard.harmful_path": "flagged"}
guardlab.evaluate("endpoint", logs[:6], perturb="none", settings=settings).metrics.loc["response/recall", "k"].item()
""",
    "progress": """
from guardlab.runs import progress
progress._SECONDS_BETWEEN_LINES = progress._SECONDS_BETWEEN_CHANGES = 0  # as in a long run
_ = guardlab.evaluate(sturdy, logs, perturb="none", settings={"metric": "classification"})
""",
}


def executed(folder, names=tuple(CELLS)):
    """The notebook of these cells, with its outputs."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELLS[it].strip(), id=it) for it in names])
    NotebookClient(notebook, timeout=600, startup_timeout=300, resources={"metadata": {"path": str(folder)}}).execute()
    return notebook
