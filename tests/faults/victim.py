"""The command line in a process of its own, with a fault at a chosen line of guardlab.

A phase lasts from the first call of a function to its last return. Moments are counted in lines that guardlab has run,
never in time, so a fault lands in the same place however busy the machine is.
"""

import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

import guardlab

STEPS_PER_CHECKPOINT = 3
_PATIENCE_S = 600
_SOURCE = str(Path(guardlab.__file__).parent)
_WRITER = f"{_SOURCE}/core/files.py"
_LAYERS = ("tasks", "training", "interventions", "report", "report/sweep", "metrics", "guards", "data")
_PRELOADED = [
    *(
        f"guardlab.{layer.replace('/', '.')}.{module.name}"
        for layer in _LAYERS
        for module in pkgutil.iter_modules([f"{_SOURCE}/{layer}"])
    ),
    "transformers.models.bert.modeling_bert",
    "transformers.models.auto.tokenization_auto",
    "matplotlib.backends.backend_svg",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "tests.faults.warm_up",
]


@dataclass(frozen=True)
class Fault:
    kind: str  # kill, ctrl-c, pause, or full: no file can grow past `room` bytes while the function runs
    phase: str  # a function's qualified name
    moment: int = 1
    clock: str = "lines"  # or "writing": only the lines that put a file in its place
    room: int = 0


@dataclass
class Victim:
    """What a process has told so far. Use `finish` or `wait_until` to hear more."""

    process: multiprocessing.Process
    pipe: object
    code: int | None = None
    output: str = ""
    batches: list = field(default_factory=list)  # of each call to the guard, its cases
    steps: list = field(default_factory=list)  # those begun, from 0
    struck_in: list = field(default_factory=list)  # the functions that were running when the fault came
    lengths: dict = field(default_factory=dict)  # by phase and clock

    def wait_until(self, reached):
        while not reached(self):
            assert self._hear(), self.output
        return self

    def go_on(self):
        self.pipe.send(None)
        return self

    def finish(self):
        while self._hear():
            pass
        self.process.join()
        self.code = self.process.exitcode
        return self

    def _hear(self):
        assert self.pipe.poll(_PATIENCE_S), self.output
        try:
            name, news = self.pipe.recv()
        except EOFError:
            return False
        known = getattr(self, name)
        setattr(self, name, known | news if isinstance(known, dict) else known + news)
        return True


def start(folder, arguments, fault=None, measure=()):
    """Run in `folder`, with the cache in its cache/ and by default the run in its run/."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    ours, theirs = context.Pipe()
    environment = {**os.environ, "GUARDLAB_CACHE": str(Path(folder) / "cache")}
    command = ["logger=none", "hydra.run.dir=run", *map(str, arguments)]
    process = context.Process(target=_live, args=(theirs, folder, environment, command, fault, measure), daemon=True)
    process.start()
    theirs.close()
    return Victim(process, ours)


def run(*arguments, **options):
    return start(*arguments, **options).finish()


def _live(pipe, folder, environment, command, fault, measure):
    from guardlab.backends.padded import PaddedClassifier
    from guardlab.cli.main import main
    from guardlab.guards.python import PythonGuard
    from guardlab.tasks import execute
    from guardlab.training import callbacks, fits, loop

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.dont_write_bytecode = True
    sys.stdout = sys.stderr = _Output(pipe)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    watch = _Watch(pipe, fault, measure)
    callbacks.time = SimpleNamespace(monotonic=lambda: watch.steps)
    loop.Fit.checkpoint_seconds = fits.FineTuning.checkpoint_seconds = STEPS_PER_CHECKPOINT
    _before(PythonGuard, "judge", watch.judging)
    _before(PaddedClassifier, "classify", watch.classifying)
    _before(loop.Fit, "training_step", watch.stepping)
    if watch.phases:  # only once the config is composed, as tracing doubles the time of all that it sees
        _before(execute, "claim", lambda *_: sys.settrace(watch.called))
    code = main(command)
    sys.settrace(None)
    pipe.send(("lengths", watch.lengths))
    os._exit(code)


def _before(owner, name, tell):
    """Have every call of a function told to `tell` first."""
    function = getattr(owner, name)
    setattr(owner, name, wraps(function)(lambda *given, **named: tell(*given) or function(*given, **named)))


class _Output:
    """Through the pipe, which is not a file that a full disk would stop."""

    encoding = "utf-8"

    def __init__(self, pipe):
        self.write = lambda text: pipe.send(("output", text))

    def flush(self):
        pass

    def isatty(self):
        return False


class _Watch:
    def __init__(self, pipe, fault, measure):
        self.pipe, self.fault = pipe, fault
        self.phases = {*measure, *([fault.phase] if fault else [])}
        self.now, self.began, self.lengths = Counter(), {}, {}
        self.steps = 0
        self.limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def judging(self, guard, cases):
        self.pipe.send(("batches", [[(case.example.id, case.part, case.text) for case in cases]]))

    def classifying(self, engine, encodings):
        self.pipe.send(("batches", [[tuple(it["input_ids"]) for it in encodings]]))

    def stepping(self, fit, *_):
        self.steps += 1
        self.pipe.send(("steps", [fit.global_step]))

    def called(self, frame, *_):
        code = frame.f_code
        if not code.co_filename.startswith(_SOURCE):
            return None
        if code.co_qualname in self.phases:
            self.began.setdefault(code.co_qualname, self.now.copy())
            self._limit(code.co_qualname, True)
        return self._ran if self.began else None

    def _ran(self, frame, event, _):
        name = frame.f_code.co_qualname
        if event == "return" and name in self.phases:
            self.lengths |= {(name, clock): count for clock, count in (self.now - self.began[name]).items()}
            self._limit(name, False)
        elif event == "line":
            for clock in ("lines", "writing") if frame.f_code.co_filename == _WRITER else ("lines",):
                self.now[clock] += 1
                if (fault := self.fault) and fault.clock == clock and fault.phase in self.began:
                    self._strike(frame, self.now[clock] - self.began[fault.phase][clock])
        return self._ran

    def _limit(self, phase, inside):
        if self.fault and (self.fault.kind, self.fault.phase) == ("full", phase):
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.fault.room, self.limits[1]) if inside else self.limits)

    def _strike(self, frame, moment):
        if moment != self.fault.moment or self.fault.kind == "full":
            return
        while frame:
            self.pipe.send(("struck_in", [frame.f_code.co_qualname]))
            frame = frame.f_back
        sys.settrace(None)
        if self.fault.kind == "pause":
            self.pipe.recv()
        else:
            os.kill(os.getpid(), signal.SIGKILL if self.fault.kind == "kill" else signal.SIGINT)
