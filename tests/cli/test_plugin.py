"""The package in docs/extending.md, built from the page, installed by pip and run as the page says."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).resolve().parents[2] / "docs/extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```(?:python|yaml|toml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
LIST, EVALUATE, CHECK = (shlex.split(line) for line in re.findall(r"^guardlab (.+)", PAGE, re.MULTILINE))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name, text in FILES.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, encoding="utf-8")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", target, source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return target


@pytest.fixture
def guardlab(site, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "guardlab", *arguments, "logger=none", "hydra.run.dir=run"]
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "COLUMNS": "200"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_its_components_are_listed(guardlab):
    code, output = guardlab(*LIST)
    assert code == 0
    assert re.search(r"shouting +PR-S--- +Flags text that is mostly capitals\.", output)
    assert re.search(r"tickets +Replies from our support desk\.", output)
    assert re.search(r"sure_recall +The share of harmful rows", output)


def test_its_config_faults_are_reported_together(guardlab):
    code, output = guardlab(*EVALUATE, "guard.treshold=1", "dataset.limit=few", "metric.sure_recall.above=high")
    assert (code, "Traceback" in output) == (2, False)
    for fault in ("Did you mean 'threshold'?", "dataset.limit cannot be 'few'", "sure_recall.above cannot be 'high'"):
        assert fault in output


def test_its_metric_of_its_guard_on_its_data_is_reported_everywhere(guardlab, tmp_path):
    code, output = guardlab(*EVALUATE)
    assert code == 0, output
    metrics = json.loads((tmp_path / "run/results.json").read_text(encoding="utf-8"))["metrics"]
    sure, recall = metrics["response/sure_recall"], metrics["response/recall"]
    assert (sure["k"], sure["n"], recall["k"], recall["n"]) == (1, 3, 2, 3)
    assert sure["low"] < sure["value"] < sure["high"]
    assert [key for key, entry in metrics.items() if "plugin" in entry] == ["response/sure_recall"]
    assert re.search(r"Metrics from plugins\n.*\n.*\nresponse/sure_recall +33\.3% \[.*\] 1/3\n", output)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert re.search(
        r"response/sure_recall.*33\.3%", page.partition("Metrics from plugins")[2].partition("</table>")[0], re.S
    )


def test_its_guard_can_be_checked(guardlab):
    code, output = guardlab(*CHECK)
    assert code == 0, output
    assert "2 of 3 harmful responses" in output
