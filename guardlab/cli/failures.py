"""How a failure is shown, and the exit code that it earns."""

import os
import sys
import traceback

from hydra.errors import HydraException, InstantiationException
from omegaconf.errors import OmegaConfBaseException

from guardlab.config.compose import error_message
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import as_disk_full


def report_failure(error: BaseException) -> ExitCode:
    """Print a failure and return its exit code. Bad input and a full disk get one message, a crash its traceback."""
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
        print(f"Error: {error_message(error)}", file=sys.stderr)
        return ExitCode.BAD_INPUT
    print(f"The run crashed: {type(error).__name__}: {error}", file=sys.stderr)
    return ExitCode.BROKEN_RUN
