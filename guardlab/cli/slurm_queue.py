"""Watch SLURM jobs through squeue, which needs no accounting database."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

GONE = "no longer listed"
NFS_SECONDS = 60  # for which a machine may not see another's new file
UNSCHEDULABLE = ("PartitionConfig", "PartitionTimeLimit", "PartitionNodeLimit", "BadConstraints")
_ENDED = (GONE, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL")
_FINAL = (*_ENDED, "DEADLINE", *UNSCHEDULABLE)
_USUAL_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit")
_LONGEST_PAUSE = 30


def endings(ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each job's id and last state once it is over for good. One that can never start is cancelled."""
    last = dict.fromkeys(ids, "")
    said: set[str] = set()
    started = time.monotonic()
    while last:
        time.sleep(min(_LONGEST_PAUSE, 1 + (time.monotonic() - started) / 60))
        try:
            listed = _listed(list(last))
        except subprocess.CalledProcessError as error:  # the controller restarts; the jobs run on
            _say_once(f"squeue failed, and will be asked again: {error.stderr.strip()}", said)
            continue
        for slurm_id in list(last):
            state, reason = listed.get(slurm_id, (GONE, ""))
            if state == "PENDING" and reason in UNSCHEDULABLE:
                state = reason
            elif state == "PENDING" and reason not in _USUAL_WAITS:
                _say_once(f"SLURM keeps a job waiting: {reason}.", said)
            # Twice in a row, as a job on its way back into the queue may look ended for a moment.
            if state in _FINAL and last[slurm_id] in _FINAL:
                if state in UNSCHEDULABLE:
                    subprocess.run(["scancel", slurm_id])
                del last[slurm_id]
                yield slurm_id, state
            else:
                last[slurm_id] = state


def _listed(ids: Sequence[str]) -> dict[str, tuple[str, str]]:
    arrays = ",".join(sorted({slurm_id.partition("_")[0] for slurm_id in ids}))
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--jobs={arrays}", "--format=%i|%T|%r"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    done = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    if "Invalid job id" not in done.stderr:  # which is how it says that it has forgotten them
        done.check_returncode()
    rows = (line.strip().split("|", 2) for line in done.stdout.splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def _say_once(text: str, said: set[str]) -> None:
    if text not in said:
        said.add(text)
        print(text, file=sys.stderr, flush=True)
