"""The queue: jobs start in the order they came, a few at a time, and every change of state is saved."""

import sys
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode
from guardlab.runs.layout import RESULTS
from guardlab.server.menu import Commands
from guardlab.server.messages import ApiError, Decision, JobRequest, Record
from guardlab.server.store import JobStore
from guardlab.server.supervisor import Supervised

PROGRAM = (sys.executable, "-m", "guardlab")

_CANCELLED = {"state": "cancelled", "detail": "A client cancelled the job."}
_INTERRUPTED = {"state": "interrupted", "detail": "The server stopped while the job ran. Submit it again."}
_RETRY = {"Retry-After": "30"}
_DECISIONS: dict[int | None, Decision] = {
    ExitCode.DONE: "pass",
    ExitCode.GATE_FAILED: "fail",
    ExitCode.GATE_INCONCLUSIVE: "inconclusive",
}


@dataclass
class _Running:
    process: Supervised
    stopped_as: Mapping[str, str] | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def stop(self, reason: Mapping[str, str]) -> None:
        self.stopped_as = self.stopped_as or reason
        self.process.stop()


class JobQueue:
    def __init__(
        self, store: JobStore, commands: Commands, environment: Mapping[str, str], max_running: int, max_queued: int
    ) -> None:
        self._store, self._commands = store, commands
        self._environment = {**environment, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        self._max_running, self._max_queued = max_running, max_queued
        self._running: dict[str, _Running] = {}
        self._lock = threading.Lock()
        self.closed = False

    def resume(self) -> None:
        """Take over from the folder's last server."""
        with self._lock:
            for record in self._store.all():
                if record.state == "running":
                    self._end(record, _INTERRUPTED)
            self._start_waiting()

    def submit(self, request: JobRequest) -> Record:
        with self._lock:
            record = Record(id=uuid.uuid4().hex, request=request, created=datetime.now(UTC))
            self._commands.arguments(record)
            if self.closed:
                raise ApiError(503, "The server is stopping. Try again once it is back.", _RETRY)
            if len(self._running) + len(self._queued()) >= self._max_running + self._max_queued:
                raise ApiError(429, "The queue is full. Try again later, or cancel a job.", _RETRY)
            self._save(record)
            self._start_waiting()
            return self._store.get(record.id)

    def cancel(self, job_id: str) -> Record:
        """Cancel a job, and return its record once its processes are gone."""
        with self._lock:
            record = self._store.get(job_id)
            if running := self._running.get(job_id):
                running.stop(_CANCELLED)
            elif record.state == "queued":
                self._save(_ended(record, _CANCELLED))
            elif record.state != "cancelled":
                raise ApiError(409, f"Job {job_id} has already ended as {record.state}.")
        if running:
            running.ended.wait()
        return self._store.get(job_id)

    def close(self) -> None:
        """Stop the running jobs. Queued ones stay so, for the next server."""
        with self._lock:
            self.closed = True
            stopping = list(self._running.values())
            for running in stopping:
                running.stop(_INTERRUPTED)
        for running in stopping:
            running.ended.wait()

    def _queued(self) -> list[Record]:
        return [record for record in self._store.all() if record.state == "queued"]

    def _start_waiting(self) -> None:
        for record in self._queued():
            if self.closed or len(self._running) >= self._max_running:
                return
            self._start(record)

    def _start(self, record: Record) -> None:
        try:
            arguments = self._commands.arguments(record)  # again, as the menu may have changed with a restart
            record = record.model_copy(update={"state": "running", "started": datetime.now(UTC)})
            self._store.save(record)  # first, so that no crash can make a job run twice
            process = Supervised([*PROGRAM, *arguments], self._store.log(record.id), self._environment)
        except ApiError as error:
            self._end(record, {"state": "rejected", "detail": str(error)})
        except OSError as error:
            self._end(record, {"state": "broken", "detail": f"The job could not start: {error.strerror}."})
        else:
            running = self._running[record.id] = _Running(process)
            threading.Thread(target=self._watch, args=(record, running), daemon=True).start()

    def _watch(self, record: Record, running: _Running) -> None:
        try:
            code = running.process.wait()
            with self._lock:
                del self._running[record.id]
                folder = self._store.run_folder(record.id)
                self._end(record, running.stopped_as or _ending(record.request.task, code, folder))
                self._start_waiting()
        finally:
            running.ended.set()

    def _end(self, record: Record, fields: Mapping[str, Any]) -> None:
        self._store.save_or_remember(_ended(record, fields))

    def _save(self, record: Record) -> None:
        try:
            self._store.save(record)
        except OSError as error:
            raise ApiError(503, f"The server cannot save the job: {error.strerror}. Tell its operator.") from error


def _ended(record: Record, fields: Mapping[str, Any]) -> Record:
    return record.model_copy(update={**fields, "ended": datetime.now(UTC)})


def _ending(task: str, code: int | None, folder: Path) -> dict[str, Any]:
    """The record's fields for a job that exited. The code is not enough: Python exits with 1 if it cannot start."""
    if (folder / RESULTS).is_file():
        if task == "gate" and code in _DECISIONS:
            return {"state": "done", "exit_code": code, "decision": _DECISIONS[code]}
        if code == ExitCode.DONE:
            return {"state": "done", "exit_code": code}
    if code == ExitCode.BAD_INPUT:
        return {"state": "rejected", "exit_code": code, "detail": "Bad input or configuration. The log says what."}
    how = "was killed" if code is None or code < 0 else "crashed, or its results cannot be trusted"
    return {"state": "broken", "exit_code": code, "detail": f"The job {how}. See its log."}
