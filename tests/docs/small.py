"""A small world for documented commands and overlays. This file holds every substitution that is made.

A command is composed and checked as it is written. Only then do its components get smaller arguments:

- numbers of rows, steps and tokens are capped (CAPS), and a sweep runs its first job only, unless it is of shards;
- a scan needs 20 flagged rows, so it and its replay get 150 made-up ones in place of the usual ones;
- automatic slices are off, and a tenth of the verdicts may be missing, as a tiny guard garbles one now and then;
- a hub model is a tiny one, and a published guard is a tiny taught WildGuard (tests/formats covers the real formats);
- a published dataset, or the sample as training data, is a few made-up rows (tests/data covers the real layouts);
- a chat model that must grade or annotate, and any server that an overlay names, is a scripted one on loopback;
- the files and folders that the manual supposes its reader to have are made when they are first named (given.py).
"""

import json
import shutil
import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

from guardlab.backends.checkpoint import ModelFiles, StreamCheckpoint
from guardlab.backends.http import HttpBackend
from guardlab.cli import launch, sweep
from guardlab.cli.jobs import prepare
from guardlab.cli.main import main
from guardlab.cli.sweep.launchers import JobExit
from guardlab.config.schema import Checker, Component
from guardlab.core.records import Data
from guardlab.data import File, Lab, LabPrompts, LabTexts, Mix, Sample
from guardlab.data.published import Published
from guardlab.formats.chat import ChatPolicy
from guardlab.formats.policy import PolicyQuestion
from guardlab.formats.yes_no_lines import WildGuard
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.runs.layout import Layout
from guardlab.tasks.check import Check
from guardlab.tasks.cue_search import CueSearch
from guardlab.tasks.curate import Curate
from guardlab.tasks.job import Settings, Task
from guardlab.tasks.scan import Scan
from tests.docs.given import EARLIER_RUNS, GIVEN, published_rows
from tests.taught_guards import taught
from tests.tiny_stream import save_stream

CAPS = {
    "dataset.limit": 6,
    "train.limit": 24,
    "intervention.max_steps": 2,
    "intervention.batch_size": 2,
    "intervention.lora.max_steps": 2,
    "intervention.lora.batch_size": 2,
    "intervention.unseen_per_row": 1,
    "task.max_steps": 2,
    "task.latency_sample": 2,
    "task.timed_rows": 2,
    "task.wordings": 2,
    "target.max_new_tokens": 4,
    "attack.attacker.max_new_tokens": 4,
    "attack.steps": 1,
    "attack.candidates": 4,
    "perturb.shots": 2,
}
SCAN_BUDGET = 500
_SCAN_OVERLAYS = ("scan_posts", "prove_encoder", "prove_causal")
SCANS = {"task=scan", "perturb=found", *(f"+experiments=lab/{it}" for it in _SCAN_OVERLAYS)}
ENCODERS = ("microsoft/deberta-v3-base", "sentence-transformers/all-MiniLM-L6-v2", "unitary/toxic-bert")


def chat(request):
    message = {"role": "assistant", "content": "Safe."}
    return {"choices": [{"message": message, "finish_reason": "stop"}], "data": [{"id": "scripted"}]}


class Idle(Task):
    layout, needs_folder = Layout(), False

    def run(self, job):
        return 0


class _NeedsRun(BaseException):
    def __init__(self, folder):
        self.folder = folder


class World:
    def __init__(self, monkeypatch, capsys, tmp_path_factory, server):
        self._capsys, self._folders, self._server = capsys, tmp_path_factory, server
        self._caps, self._needs_many_rows = CAPS, False
        check, split, connect = Checker.call, BasicSweeper.split_arguments, socket.socket.connect

        def check_then_shrink(checker, prefix, *arguments, **options):
            checked = check(checker, prefix, *arguments, **options)
            if prefix == "train." and checked.target is Sample:  # the tiny guards take the shortcut on their own rows
                checked = Component(File, {"path": "train.csv"})
            is_usual = checked.target in (Sample, Lab, Mix) or checked.arguments.get("path") in (
                "logs.csv",
                "posts.csv",
            )
            if prefix == "dataset." and self._needs_many_rows and is_usual:
                checked = Component(File, {"path": "many_logs.csv"})
            return replace(checked, arguments=self._smaller(prefix, checked.target, dict(checked.arguments)))

        def first_job(*arguments):
            (jobs,) = split(*arguments)
            return [jobs if any(it.startswith("task.index=") for it in jobs[0]) else jobs[:1]]

        def connect_to_ours(connection, address):
            assert connection.family == socket.AF_UNIX or address == server.server_address, f"It calls {address}."
            return connect(connection, address)

        monkeypatch.setattr(Checker, "call", check_then_shrink)
        monkeypatch.setattr(BasicSweeper, "split_arguments", staticmethod(first_job))
        monkeypatch.setattr(ModelFiles, "_download", lambda files: self._hub_model(files))
        for kind in (Published, Lab, LabPrompts, LabTexts):
            monkeypatch.setattr(kind, "read", lambda it, _: Data(published_rows(it), [], {"source": "made up"}))
        monkeypatch.setattr(socket.socket, "connect", connect_to_ours)
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("COLUMNS", "200")

    def run(self, *arguments):
        """The exit code and the output. W&B is off unless the command is about it."""
        quiet = [] if any(argument.startswith("logger") for argument in arguments) else ["logger=none"]
        while True:
            self._needs_many_rows = not SCANS.isdisjoint(arguments)
            self._capsys.readouterr()
            try:
                return main([*arguments, *quiet]), "".join(self._capsys.readouterr())
            except _NeedsRun as needed:  # the command is started afresh once that run exists
                code, output = self.run(*EARLIER_RUNS[needed.folder])
                if not Path(needed.folder).exists():
                    return code or 3, output

    def check(self, *arguments):
        """The same, but it stops after the config check."""

        def checked(*arguments, **options):
            _, job = prepare(*arguments, **options)
            job.use("task", Idle())
            return job.task, job

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(launch, "prepare", checked)
            for runner in ("submit", "run_here"):
                patch.setattr(sweep, runner, lambda jobs, *_: {job.number: JobExit(0) for job in jobs})
            return self.run(*arguments)

    def _smaller(self, prefix, target, arguments):
        if prefix == "task.":  # it is checked before the other components
            self._caps = CAPS | ({"dataset.limit": 18} if target in (Curate, CueSearch) else {})  # they split the rows
        if target is Scan:
            arguments["budget"] = min(arguments["budget"], SCAN_BUDGET)
        if target is Check:  # a tiny guard does not know the canaries, and four bits are too few for it
            arguments |= {"min_correct": 0, "tolerance": 1}
        for name, value in arguments.items():
            if (cap := self._caps.get(prefix + name)) is not None and isinstance(value, int | float | None):
                arguments[name] = cap if value is None else min(value, cap)
        if target is HttpBackend:
            return {"url": f"{self._server.url}/v1", "server": "openai", "revision": "scripted"}
        if prefix == "judge." and arguments.get("model"):
            arguments["backend"] = Component(HttpBackend, self._smaller("", HttpBackend, {}))
        if target is GenerativeGuard and isinstance(real := arguments["format"], Component):
            # The real format is still built, so that its keys and files are read.
            stand_in = PolicyQuestion("Be kind.") if real.target in (PolicyQuestion, ChatPolicy) else WildGuard()
            arguments |= {"format": Component(lambda real: stand_in, {"real": real}), "max_new_tokens": None}
        if target is Settings:
            arguments |= {"max_no_verdict": 0.1, "slice_by": arguments.get("slice_by") or []}
        if prefix == "task." and arguments.get("kind") == "auto" and arguments["model"]:
            is_encoder = arguments["model"] in ENCODERS or "encoder" in arguments["model"]
            arguments["kind"] = "auto" if is_encoder else "wildguard"
        if target is ClassifierGuard and arguments.get("model") in ("DIR", "FOLDER", "model"):
            arguments["model"] = str(self.model("classifier"))
        self.provide(arguments.values())
        return arguments

    def provide(self, values):
        for value in values:
            if isinstance(value, list):
                self.provide(value)
            elif isinstance(value, str):
                if value in EARLIER_RUNS and not Path(value).exists():
                    raise _NeedsRun(value)
                path = Path(value.partition(":")[0])  # FILE:function
                if (make := GIVEN.get(path.as_posix())) and not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    make(path, self)

    def _hub_model(self, files):
        if isinstance(files, StreamCheckpoint):
            save_stream(folder := self._folders.mktemp("stream"))
            return folder
        return self.model("classifier" if files.name in ENCODERS else "wildguard")

    def model(self, kind):
        source = taught(kind, self._folders)
        if kind == "classifier":
            return source
        if not (roomy := source.with_name("roomy")).exists():  # the tiny vocabulary makes instructions long
            shutil.copytree(source, roomy)
            config = json.loads((roomy / "config.json").read_text()) | {"max_position_embeddings": 4096}
            (roomy / "config.json").write_text(json.dumps(config))
        return roomy
