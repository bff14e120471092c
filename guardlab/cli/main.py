"""The entry point of `guardlab` and `python -m guardlab`: its flags, and `--help`."""

import argparse
import gc
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NoReturn

from omegaconf import OmegaConf

from guardlab import __version__
from guardlab.cli.failures import report_failure
from guardlab.config.catalog import OVERLAYS
from guardlab.config.compose import Composer, command_line_composer, without_hydra
from guardlab.config.journey import JOURNEY, TASKS
from guardlab.config.overrides import place_of, quote_override
from guardlab.core.console import harden_streams
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import CONF

_HELP = """\
guardlab finds where a safety guard fails. Try this, which downloads nothing:
  guardlab guard=keywords
Then scan your own guard, on your own rows:
  guardlab task=scan guard=python guard.fn=FILE.py:FUNCTION \\
      dataset=file dataset.path=logs.csv
Each run ends with the command to give next.

{tasks}

usage: guardlab [task=NAME] [GROUP=CHOICE ...] [KEY=VALUE ...] [-m]
  guardlab task=list           the guards, datasets, perturbations and repairs
  guardlab task=gate --help    the keys of a task, or of any other choice
  guardlab verbose=true --help the flags, top-level keys and exit codes"""

_REFERENCE = """\
usage: guardlab [task=NAME] [GROUP=CHOICE ...] [KEY=VALUE ...] [FLAG ...]

groups, whose choices task=list task.group=NAME describes:
{groups}

top-level keys:
{keys}

{flags}
exit codes:
  0 done, 1 gate failed, 2 bad input, 3 broken run, 4 gate inconclusive"""
_WIDTH = 80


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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Write key=value, without dashes. `verbose=true --help` lists the flags.")


def parser() -> argparse.ArgumentParser:
    flags = _Parser(prog="guardlab", usage=argparse.SUPPRESS, add_help=False, allow_abbrev=False)
    flags.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
    add = flags.add_argument_group("flags").add_argument
    add("-m", "--multirun", action="store_true", help="run every combination of comma-separated values")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config instead of running")
    add("--resolve", action="store_true", help="with --cfg: fill in ${...}")
    add("-p", "--package", metavar="KEY", help="with --cfg: print only this key")
    add("-cd", "--config-dir", metavar="DIR", help="look for configs in this folder too")
    add("-i", "--info", choices=["defaults", "defaults-tree", "plugins", "searchpath"], help="ask Hydra")
    add("--version", action="store_true", help="print the version")
    add("-h", "--help", action="store_true", help="print this help")
    return flags


def _dispatch(arguments: Sequence[str]) -> ExitCode:
    flags, unknown = parser().parse_known_intermixed_args(arguments)
    overrides = [quote_override(override) for override in flags.overrides]
    config_dir = flags.config_dir if _is_folder(flags.config_dir) else None
    if flags.version or flags.help:
        _check_flags(flags, unknown)
        print(f"guardlab {__version__}" if flags.version else _help(command_line_composer(config_dir), overrides))
        return ExitCode.DONE

    _load_launcher()  # only now, as --help should not wait for pandas
    from guardlab.cli.launch import open_launcher

    with open_launcher(config_dir) as launcher:
        if flags.cfg or flags.info:
            _check_flags(flags, unknown)
            if flags.cfg:
                launcher.show_config(overrides, flags.cfg, flags.package, flags.resolve)
            else:
                launcher.show_info(overrides, flags.info)
            return ExitCode.DONE
        with launcher.checking([*overrides, *(it.lstrip("-") for it in unknown)], sweep=flags.multirun):
            _check_flags(flags, unknown)
        return launcher.launch(overrides, sweep=flags.multirun)


@cache
def _load_launcher() -> None:
    """Import the launcher and pandas with the garbage collector kept off them, as it would slow every short run."""
    gc.disable()
    try:
        import guardlab.cli.launch  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _is_folder(path: str | None) -> bool:
    return path is not None and Path(path).expanduser().is_dir()


def _check_flags(flags: argparse.Namespace, unknown: list[str]) -> None:
    if unknown:
        parser().error(f"unrecognized arguments: {' '.join(unknown)}")
    if flags.config_dir is not None and not _is_folder(flags.config_dir):
        raise InputError(f"--config-dir {flags.config_dir} is not a folder. Give one that holds, say, guard/NAME.yaml.")
    _refuse_credentials(flags.overrides)


def _refuse_credentials(overrides: Sequence[str]) -> None:
    """Refuse a URL that holds a key. A sweep prints and saves its arguments before any component has seen them."""
    for key, _, value in (override.partition("=") for override in overrides):
        if key.endswith(".url"):
            from guardlab.backends.access import checked_url  # likewise too slow for --help

            for url in re.findall(r"https?://[^\s,'\"]*[@?][^\s,'\"]*", value):
                checked_url(url, key.lstrip("+").removesuffix(".url"))


def _help(composer: Composer, overrides: list[str]) -> str:
    """The tasks. With any setting, the flags and keys instead, and then the keys of the groups that it names."""
    if not overrides:
        return _HELP.format(tasks=_tasks(composer.catalog["task"]))
    with composer.explaining(overrides):
        config = without_hydra(composer.compose(overrides))
    groups = ["+" * (group in OVERLAYS) + group for group in composer.catalog]
    settings = re.findall(r"^(\w+): (\S+) +# (.+)$", (CONF / "config.yaml").read_text(encoding="utf-8"), re.MULTILINE)
    settings.append(("hydra.run.dir", "DIR", "the run folder; by default a new one under outputs/"))
    text = _REFERENCE.format(
        groups=_entry("", ", ".join([*groups, "dataset@train (the training data, with its keys under train)"]), 0),
        keys="\n".join(_entry(f"{key}={default}", meaning, 22) for key, default, meaning in settings),
        flags=parser().format_help(),
    )
    named = {place_of(it.partition("=")[0]).partition(".")[0] for it in overrides}
    shown = [str(key) for key in config if named.intersection(OVERLAYS) or key in named]
    if not (shown := [key for key in shown if key not in {key for key, _, _ in settings}]):
        return text
    return f"{text}\n\nthe keys of these choices:\n\n{OmegaConf.to_yaml(OmegaConf.masked_copy(config, shown)).rstrip()}"


def _tasks(described: Mapping[str, str]) -> str:
    stages = {**JOURNEY, "From plugins": {name: text for name, text in described.items() if name not in TASKS}}
    return "\n".join(
        line
        for heading, tasks in stages.items()
        if tasks
        for line in (f"{heading}:", *(_entry(f"task={name}", text, 17) for name, text in tasks.items()))
    )


def _entry(name: str, text: str, column: int) -> str:
    lead = f"  {name + ' ' * bool(name):{column}}"
    return textwrap.fill(text, _WIDTH, initial_indent=lead, subsequent_indent=" " * (column + 2)) or lead.rstrip()
