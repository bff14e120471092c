"""How a failure is shown, and the exit code that it earns."""

import os
import sys
import traceback
from collections.abc import Iterable

from hydra.errors import HydraException, InstantiationException
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException

from guardlab.core.errors import ExitCode, InputError
from guardlab.core.full_disk import as_disk_full

_WORST_FIRST = (ExitCode.BROKEN_RUN, ExitCode.BAD_INPUT, ExitCode.GATE_FAILED, ExitCode.GATE_INCONCLUSIVE)


def worst(codes: Iterable[int]) -> ExitCode:
    """A sweep's exit code, from those of its jobs."""
    seen = set(codes)
    return next((code for code in _WORST_FIRST if code in seen), ExitCode.DONE)


def report_failure(error: BaseException) -> ExitCode:
    """Bad input and a full disk get one message. Anything else is a crash, and gets its traceback."""
    while isinstance(error, InstantiationException) and error.__cause__ is not None:
        error = error.__cause__
    bad_input = isinstance(error, InputError | HydraException | OmegaConfBaseException)
    full = as_disk_full(error)
    if not (bad_input or full) or os.environ.get("HYDRA_FULL_ERROR") == "1":
        traceback.print_exception(error)
    if full:
        print(f"Error: {full}", file=sys.stderr)
        return ExitCode.BROKEN_RUN
    if bad_input:
        print(f"Error: {message(error)}", file=sys.stderr)
        return ExitCode.BAD_INPUT
    print(f"The run crashed: {type(error).__name__}: {error}", file=sys.stderr)
    return ExitCode.BROKEN_RUN


def message(error: BaseException) -> str:
    if isinstance(error, OmegaConfBaseException):
        cause = str(error).partition("\n")[0]
        where = f"{error.full_key}: " if error.full_key else ""
        interpolated = isinstance(error, InterpolationResolutionError | GrammarParseError)
        cure = r" In a config, ${...} stands for another key; write \${ for the text itself." if interpolated else ""
        return f"{where}{cause.rstrip('.')}.{cure}"
    if isinstance(error, HydraException):
        own = str(error).partition("\nConfig search path:")[0].strip()
        cause = message(error.__cause__) if isinstance(error.__cause__, OmegaConfBaseException) else ""
        return "\n".join(filter(None, (own, cause)))
    return str(error)
