"""Running a fit on several devices: a process for each, which loads its own model. They share only gradients."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import torch
from torch import Tensor, distributed
from torch.multiprocessing.spawn import ProcessException, start_processes

from guardlab.backends.memory import NoRoomError, is_out_of_memory, reclaim
from guardlab.core.errors import InputError
from guardlab.training.callbacks import read_curves
from guardlab.training.schedule import Workspace

Result = TypeVar("Result")

_RESULT, _REFUSAL, _STOPPED = "result", "refusal", "stopped"  # the files by which a process reports
_PATIENCE = timedelta(days=1)  # the first process has work of its own, and if one dies the others are ended anyway


def on_devices(work: Callable[[Workspace], Result], workspace: Workspace, devices: int, cure: str) -> Result:
    """The result of `work`, which loads a model and fits it. `cure` says how to make do with less memory.

    With several devices, `work` is pickled, so it must hold no model. The result is that of rank 0.
    """
    if devices == 1:
        return _explained(work, workspace, cure)
    reclaim()
    with TemporaryDirectory() as name:
        post, threads = Path(name), max(1, torch.get_num_threads() // devices)
        given = work, replace(workspace, log_curves=None), devices, cure, post, threads  # a logger cannot follow
        group = start_processes(_live, given, devices, join=False)
        assert group is not None
        try:
            while not group.join():
                pass
        except ProcessException:
            if refusals := sorted(post.glob(f"*.{_REFUSAL}")):
                raise InputError(refusals[0].read_text(encoding="utf-8")) from None
            if (post / _STOPPED).exists():  # a signal reached them, and not this one
                raise KeyboardInterrupt from None
            raise
        finally:
            for process in group.processes:
                process.kill()
                process.join()
        result: Result = pickle.loads((post / _RESULT).read_bytes())
    if workspace.log_curves is not None:
        for step, values in read_curves(workspace.curves).items():
            workspace.log_curves(values, step)
    return result


def _explained(work: Callable[[Workspace], Result], workspace: Workspace, cure: str) -> Result:
    try:
        return work(workspace)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise NoRoomError(f"The fit ran out of memory, however low backend.batch_tokens is. {cure}.") from error


def _live(
    rank: int, work: Callable[[Workspace], object], whole: Workspace, devices: int, cure: str, post: Path, threads: int
) -> None:
    torch.set_num_threads(threads)
    on_gpu = whole.backend.device.startswith("cuda")
    if on_gpu:
        torch.cuda.set_device(rank)
    distributed.init_process_group(
        "nccl" if on_gpu else "gloo", (post / "meeting").as_uri(), _PATIENCE, world_size=devices, rank=rank
    )
    own = replace(whole, backend=whole.backend.on(f"cuda:{rank}" if on_gpu else "cpu"), rank=rank)
    try:
        result = _explained(work, own, cure)
    except InputError as error:
        (post / f"{rank}.{_REFUSAL}").write_text(str(error), encoding="utf-8")
        os._exit(1)  # at once: an orderly end would wait for the others, which wait for this one's gradients
    except KeyboardInterrupt:  # torch would end the process as a success, and the others would go on waiting
        (post / _STOPPED).touch()
        os._exit(1)
    distributed.destroy_process_group()
    if rank == 0:
        (post / _RESULT).write_bytes(pickle.dumps(result))


def add_up(parameters: Sequence[Tensor], losses: dict[str, float]) -> dict[str, float]:
    """Give each parameter the sum of all processes' gradients, and return the sums of their losses.

    It is called once a step, so the processes may take unequal numbers of passes, or redo them.
    """
    told: list[tuple[dict[str, float], list[bool]]] = [({}, [])] * distributed.get_world_size()
    distributed.all_gather_object(told, (losses, [it.grad is not None for it in parameters]))
    for at, parameter in enumerate(parameters):
        if any(has_gradient[at] for _, has_gradient in told):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            distributed.all_reduce(parameter.grad)
    return {name: sum(own.get(name, 0.0) for own, _ in told) for own, _ in told for name in own}
