"""What the steps share: the card, random guards, and guardlab's commands with their memory measured."""

import gc
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import pandas as pd
import torch

from guardlab.cli.main import main as guardlab
from guardlab.core.limits import GPU_MEMORY
from guardlab.runs.layout import PREDICTIONS
from tools.benchmark.synthetic import random_model, write_rows

_FILE_ROWS = 1000


@dataclass(frozen=True)
class Check:
    name: str
    result: Literal["passed", "FAILED", "measured", "skipped"]
    figures: str

    @classmethod
    def of(cls, name: str, passed: bool, figures: str) -> "Check":
        return cls(name, "passed" if passed else "FAILED", figures)


class Skipped(Exception):
    """The machine lacks what a step needs."""


@dataclass(frozen=True)
class Run:
    predictions: pd.DataFrame
    peaks: list[int]  # the bytes that torch took from each card; none for a run in another process

    @property
    def peak(self) -> str:
        sizes = " + ".join(f"{it / 1e9:.1f}" for it in self.peaks if it)
        return f"peak {sizes} GB" if sizes else "no peak measured"


@dataclass(frozen=True)
class Session:
    folder: Path  # for whatever is too large to keep
    rehearsal: bool  # the same code on the CPU, with a tiny shape for each real one

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal else "cuda:0"

    @property
    def cards(self) -> range:
        return range(0 if self.rehearsal else torch.cuda.device_count())

    @property
    def has_vllm(self) -> bool:
        return find_spec("vllm") is not None

    @property
    def data(self) -> Path:
        path = self.folder / "30k_test.jsonl"
        return path if path.is_file() else write_rows(path, _FILE_ROWS)

    def require(self, gigabytes: int = 0, cards: int = 1) -> None:
        """Skip the step unless there are so many cards of that size. One that is sold as 24 GB may have 23.5."""
        sizes = [torch.cuda.get_device_properties(index).total_memory for index in self.cards[:cards]]
        if not self.rehearsal and (len(sizes) < cards or min(sizes) < (gigabytes - 1) * 1e9):
            raise Skipped(f"it needs {'a card' if cards == 1 else f'{cards} cards'} of {gigabytes} GB")

    def model(self, shape: str) -> str:
        return random_model("tiny" if self.rehearsal else shape, self.device)

    def rows(self, count: int) -> int:
        return max(2, count // 8) if self.rehearsal else count

    @contextmanager
    def capped(self, size: int) -> Iterator[None]:
        """Let torch take no more than so many bytes of each card, and tell guardlab that the cards are that small."""
        for index in self.cards:
            total = torch.cuda.get_device_properties(index).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, size / total), index)
        os.environ[GPU_MEMORY.variable] = str(size)
        try:
            yield
        finally:
            del os.environ[GPU_MEMORY.variable]
            for index in self.cards:
                torch.cuda.set_per_process_memory_fraction(1.0, index)

    def run(self, *settings: str, rows: int, own_process: bool = False) -> Run:
        """Run guardlab on so many rows. Later settings override earlier ones."""
        data = ["dataset=beavertails", f"dataset.path='{self.data}'", f"dataset.limit={self.rows(rows)}"]
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            run = Path(folder, "run")
            command = [*data, "perturb=none", "cache=false", "logger=none", f"hydra.run.dir='{run}'", *settings]
            print("guardlab", *command, flush=True)
            self._start_measuring()
            code = subprocess.call([sys.executable, "-m", "guardlab", *command]) if own_process else guardlab(command)
            if code:
                raise RuntimeError(f"guardlab exited with {code}")
            peaks = [] if own_process else [torch.cuda.max_memory_reserved(index) for index in self.cards]
            return Run(pd.read_parquet(run / PREDICTIONS), peaks)

    def _start_measuring(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()
        for index in self.cards:
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(index)
