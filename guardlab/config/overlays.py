"""`spelt_out`: the plain overrides that say what a command with an overlay says."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from omegaconf import OmegaConf

from guardlab.config.catalog import OVERLAYS
from guardlab.config.compose import Composer, without_hydra
from guardlab.config.overrides import override_value


def spelt_out(composer: Composer, overrides: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """Overrides that give the same top-level keys as these, whose resolved config is `values`. None is Hydra's own."""
    wanted = composer.compose(overrides)
    chosen = {
        mount: choice
        for mount, choice in reversed(list(wanted.hydra.runtime.choices.items()))
        if choice is not None and not mount.startswith(("hydra/", *OVERLAYS))
    }
    choices: dict[str, str] = {}
    while True:  # a choice may open places for more, as guard=chain does
        plain = composer.compose(words := [f"{mount}={choice}" for mount, choice in choices.items()])
        has = plain.hydra.runtime.choices
        others = [it for it in chosen if it in has and has[it] != chosen[it] and it not in choices]
        if not others:
            break
        choices |= {it: f"[{chosen[it].replace('+', ',')}]" if "+" in chosen[it] else chosen[it] for it in others}
    ours, theirs = (OmegaConf.to_container(without_hydra(it)) for it in (wanted, plain))
    return [*words, *_differences("", ours, theirs, values)]


def _differences(prefix: str, wanted: Any, plain: Any, values: Mapping[str, Any]) -> Iterator[str]:
    """The overrides that make `plain` into `wanted`. Both are unresolved, so that a `${...}` does not count twice."""
    yield from (f"~{prefix}{key}" for key in plain if key not in wanted)
    for key in (it for it in wanted if it in values):
        if key not in plain:
            yield f"+{prefix}{key}={override_value(values[key])}"
        elif all(isinstance(it[key], dict) for it in (wanted, plain, values)):
            yield from _differences(f"{prefix}{key}.", wanted[key], plain[key], values[key])
        elif wanted[key] != plain[key]:
            yield f"{prefix}{key}={override_value(values[key])}"
