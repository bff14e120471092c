"""The steps of action.yml, run as a GitHub runner would run them."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest
import yaml

from tests.conftest import REPO

ACTION = yaml.safe_load((REPO / "action.yml").read_text())
STORED = REPO / "tests/compatibility/format1"
HOSTILE = "$(touch pwned); `touch pwned` \"a\" 'b' [c,d] *"


def run_action(folder, environment=None, **inputs):
    """The exit code, the log, the action's outputs and the step summary."""
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()} | {"python": sys.executable} | inputs
    files = {"GITHUB_OUTPUT": folder / "github_output", "GITHUB_STEP_SUMMARY": folder / "github_summary"}
    for path in files.values():
        path.write_text("")
    files["GITHUB_STEP_SUMMARY"].write_text("Earlier\n")
    environment, log = environment or os.environ | {"PIP_NO_INDEX": "1"}, ""
    for step in ACTION["runs"]["steps"]:
        names = {key: re.fullmatch(r"\$\{\{ inputs\.(\w+) \}\}", value)[1] for key, value in step["env"].items()}
        variables = {**files, "GITHUB_ACTION_PATH": REPO, **{key: given[name] for key, name in names.items()}}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=folder,
            env=environment | {key: str(value) for key, value in variables.items()},
            capture_output=True,
            text=True,
        )
        log += done.stdout + done.stderr
        if done.returncode:
            break
    written = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    sources = {
        name: re.search(r"steps\.gate\.outputs\.(\S+)", it["value"])[1] for name, it in ACTION["outputs"].items()
    }
    outputs = {name: written.get(source, "") for name, source in sources.items()}
    return done.returncode, log, outputs, files["GITHUB_STEP_SUMMARY"].read_text()


def test_no_expression_is_pasted_into_a_script():
    assert not [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step["run"]]


def test_hostile_names_are_only_names(tmp_path):
    run, policy, baseline = (f"{start} {HOSTILE}\n${{oc.env:HOME}} task.policy=example" for start in ("-m", "p", "b"))
    for name in (run, baseline):
        shutil.copytree(STORED / "evaluation", tmp_path / name)
    (tmp_path / policy).write_text("thresholds: {response/recall: {min: 0.1, max_drop: 0.5}}")
    (tmp_path / "guardlab.py").write_text("open('pwned', 'w')")  # a checked-out file is not the package
    code, log, outputs, summary = run_action(tmp_path, run=run, policy=policy, baseline=baseline, output=HOSTILE)
    assert (code, outputs["decision"], outputs["exit-code"]) == (0, "pass", "0"), log
    assert (tmp_path / outputs["results"]).is_file()
    assert (tmp_path / outputs["junit"]).is_file()
    assert summary == "Earlier\n" + (tmp_path / HOSTILE / "summary.md").read_text()
    assert not (tmp_path / "pwned").exists()
    assert re.fullmatch(r"::stop-commands::(\w{64})\n.*Gate: pass.*\n::\1::\n", log, re.DOTALL)


@pytest.mark.parametrize(
    ("code", "has_summary", "decision"),
    [(1, True, "fail"), (4, True, "inconclusive"), (2, False, "error"), (3, True, "error"), (1, False, "error")],
)
def test_anything_but_a_pass_fails_the_step(tmp_path, code, has_summary, decision):
    summarise = f"mkdir guardlab-gate && echo '## Gate: {decision}' > guardlab-gate/summary.md" if has_summary else ":"
    (python := tmp_path / "python").write_text(f'#!/bin/sh\n[ "$3" = guardlab ] || exit 0\n{summarise}\nexit {code}\n')
    python.chmod(0o755)
    found, log, outputs, summary = run_action(tmp_path, run="run", policy="example", python=python)
    assert (outputs["decision"], bool(outputs["junit"])) == (decision, decision != "error"), log
    assert found == int(outputs["exit-code"]) == (3 if (code, has_summary) == (1, False) else code)
    assert f"## Gate: {decision}" in summary


@pytest.mark.parametrize("output", ["out\ndecision=pass", "${oc.env:HOME}", ""])
def test_the_output_folder_cannot_forge_an_output(tmp_path, output):
    code, _, outputs, _ = run_action(tmp_path, run="run", policy="example", output=output)
    assert (code, outputs) == (2, {"decision": "error", "exit-code": "2", "results": "", "junit": ""})


def test_the_action_installs_only_dependencies_of_guardlab():
    declared = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = re.findall(r"^[\w-]+", (REPO / "action-requirements.txt").read_text(), re.MULTILINE)
    assert set(wanted) <= {re.match(r"[\w-]+", requirement)[0] for requirement in declared}


@pytest.mark.slow
def test_in_a_clean_environment_the_action_gates_stored_runs_without_torch(tmp_path):
    venv.create(home := tmp_path / "venv", with_pip=True, symlinks=True)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PIP_COMPILE": "0"}
    gates = [
        ("evaluation", "response/recall: {min: 0.1, max_drop: 0.5}, response/auroc: {min: 0.1}", 0, "pass"),
        ("attack", "asr: {max: 0.01, max_rise: 0.5}, css: {min: 0.01}, latency_p50_ms: {max: 1000}", 1, "fail"),
    ]
    for run, thresholds, expected, decision in gates:
        shutil.copytree(STORED / run, tmp_path / run)
        (tmp_path / "policy.yaml").write_text(f"thresholds: {{{thresholds}}}")
        inputs = {"run": run, "baseline": STORED / run, "policy": "policy.yaml", "python": home / "bin/python"}
        code, log, outputs, summary = run_action(tmp_path, clean, **inputs)
        assert (code, outputs["decision"]) == (expected, decision), log  # a missing module needs a requirement
        assert f"Gate: {decision}" in summary
    (site,) = home.glob("lib/*/site-packages")
    assert (site / "guardlab").is_dir()
    assert not [name for name in ("torch", "transformers", "matplotlib", "wandb") if (site / name).exists()]
