"""One job of a sweep, as it runs here or on a cluster's node."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra.core.utils import run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig

from guardlab.cli.failures import report_failure
from guardlab.cli.jobs import run_config
from guardlab.cli.numbering import SweepFolder
from guardlab.cli.receipts import Receipt
from guardlab.core.errors import ExitCode
from guardlab.core.locks import Busy


@dataclass
class SweepJob:
    number: int
    identity: str
    overrides: list[str]
    config: DictConfig  # composed at submission, so a YAML file edited while the job waits changes nothing
    values: dict[str, Any]  # resolved
    folder: Path
    sweep: SweepFolder

    def finished_earlier(self) -> ExitCode | None:
        """Its exit code, or None if it must run. Outdated results are withdrawn now, as it may never start."""
        try:
            with self.sweep.job_lock(self.folder, wait=False):
                return self._receipt().redeem()
        except Busy:
            return None

    def run(self) -> ExitCode:
        """Only Ctrl-C gets past it."""
        try:
            # The sweep may have been submitted again while this job was still in the queue.
            with self.sweep.job_lock(self.folder):
                self.sweep.require_holder(self.identity, self.number)
                receipt = self._receipt()
                if (code := receipt.redeem()) is None:
                    code = self._run()
                    receipt.issue(code)
                return code
        except Exception as error:
            return report_failure(error)

    def _receipt(self) -> Receipt:
        return Receipt(self.values, self.folder, self.sweep.path)

    def _run(self) -> ExitCode:
        version.setbase("1.3")
        setup_globals()
        context = HydraContext(config_loader=None, callbacks=Callbacks(self.config))  # type: ignore[arg-type]
        return ExitCode(run_job(run_config, self.config, "hydra.sweep.dir", "hydra.sweep.subdir", context).return_value)
