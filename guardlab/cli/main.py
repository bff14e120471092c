"""The entry point of `guardlab` and `python -m guardlab`."""

import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from omegaconf import OmegaConf

from guardlab import __version__
from guardlab.cli.failures import report_failure
from guardlab.cli.launch import CONFIG_NAME, open_launcher
from guardlab.cli.quoting import quote_override
from guardlab.cli.usage import help_text, parser
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.streams import harden_streams


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit code."""
    harden_streams()
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # `python -m` finds the user's modules here, so the script must too
    try:
        return int(_dispatch(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on from the cached verdicts.", file=sys.stderr)
        return int(ExitCode.BROKEN_RUN)
    except (Exception, SystemExit) as error:
        return int(report_failure(error))


def _dispatch(arguments: Sequence[str]) -> ExitCode:
    flags, unknown = parser().parse_known_intermixed_args(arguments)
    overrides = [quote_override(override) for override in flags.overrides]
    has_configs = flags.config_dir is not None and Path(flags.config_dir).expanduser().is_dir()
    with open_launcher(flags.config_dir if has_configs else None) as launcher:
        runs = not (flags.version or flags.help or flags.cfg or flags.info)
        meant = [*overrides, *(it.lstrip("-") for it in unknown)]
        with launcher.checking(meant, sweep=flags.multirun) if runs else nullcontext():
            if unknown:
                parser().error(f"unrecognized arguments: {' '.join(unknown)}")
            if flags.config_dir is not None and not has_configs:
                cure = "Give one that holds, say, guard/NAME.yaml."
                raise InputError(f"--config-dir {flags.config_dir} is not a folder. {cure}")
            _refuse_credentials(flags.overrides)
        if flags.version:
            print(f"guardlab {__version__}")
        elif flags.help:
            print(help_text(launcher.catalog()))
            if overrides:
                config = launcher.hydra.get_sanitized_cfg(launcher.compose(overrides), "job")
                print(f"\nthe keys of these choices:\n\n{OmegaConf.to_yaml(config)}", end="")
        elif flags.cfg:
            config = launcher.compose(overrides)  # for its better messages
            if flags.package not in (None, "_global_") and OmegaConf.select(config, flags.package) is None:
                raise InputError(f"--package {flags.package} is not set. Leave it out to see every key.")
            launcher.hydra.show_cfg(CONFIG_NAME, overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            launcher.hydra.show_info(flags.info, CONFIG_NAME, overrides)
        else:
            return launcher.launch(overrides, sweep=flags.multirun)
    return ExitCode.DONE


def _refuse_credentials(overrides: Sequence[str]) -> None:
    """A sweep prints and saves its arguments before any component has seen them."""
    for key, _, value in (override.partition("=") for override in overrides):
        if key.endswith(".url"):
            from guardlab.backends.access import checked_url

            for url in re.findall(r"https?://[^\s,'\"]*[@?][^\s,'\"]*", value):
                checked_url(url, key.lstrip("+").removesuffix(".url"))
