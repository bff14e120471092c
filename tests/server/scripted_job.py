"""Stands in for the command line where a test needs a job to hang or to end in a given way.

It takes `exit=N`, `results=false`, `unreadable=true` and `hang=true`; a gate's policy file holds the same words.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

given = {key: value.strip('"') for key, _, value in (argument.partition("=") for argument in sys.argv[1:])}
if "task.policy" in given:
    given |= dict(word.split("=") for word in Path(given["task.policy"]).read_text().split())
folder = Path(given["hydra.run.dir"])
folder.mkdir()
print("a private row")
for name in ("predictions.parquet", "config.yaml", "report.html", "other.txt"):
    (folder / name).write_text("a private row")
if given.get("results") != "false":
    about = {"guardlab": "", "created": "", "seconds": 0, "seed": 0, "on_no_verdict": "wrong", "long_input": "window"}
    results = {"format": 1, "task": None, "provenance": about, "status": "done", "metrics": {}, "slices": {}}
    results |= {"arguments": sys.argv[1:], "variables": list(os.environ)}
    (folder / "results.json").write_text(json.dumps(results if "unreadable" not in given else {**results, "format": 2}))
if "hang" in given:
    deaf = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(300)"
    child = subprocess.Popen([sys.executable, "-S", "-c", deaf], stdout=subprocess.PIPE)
    child.stdout.readline()
    (folder / "pids.partial").write_text(json.dumps([os.getpid(), child.pid]))
    (folder / "pids.partial").rename(folder / "pids.json")
    time.sleep(300)
sys.exit(int(given.get("exit", 0)))
