"""Guards built from their files in conf/guard/, without the cost of composing a whole config."""

import yaml
from hydra.utils import get_object, instantiate
from omegaconf import OmegaConf

import guardlab.config.compose  # noqa: F401 (it registers the resolvers)
from tests.jobs import CONF

TEXTS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(CONF.glob("guard/**/*.yaml"))}
CONFIGS = {name: yaml.safe_load(text) for name, text in TEXTS.items()}
TARGETS = {name: get_object(config["_target_"]) for name, config in CONFIGS.items()}
_GIVES = ("prompt", "response", "refusal", "score", "categories", "explanation", "policy")


def configured(name, *overrides, **arguments):
    """The guard of this config, with overrides such as `guard.model=FOLDER`, and then these arguments."""
    root = {"guard": CONFIGS[name], "backend": None, "long_input": "window"}
    config = OmegaConf.merge(root, OmegaConf.from_dotlist(list(overrides)))
    return instantiate(config.guard, **arguments, _convert_="all")


def claims(name):
    """The words of a config's `# Gives:` line."""
    return TEXTS[name].splitlines()[1].removeprefix("# Gives: ").split(", ")


def observed(guard, verdicts, policy=False):
    """What that line should say, going by the guard's verdicts on harmful text."""
    holds = {part: part in guard.prepare([]) for part in ("prompt", "response")} | {"policy": policy}
    for word in ("refusal", "score", "categories", "explanation"):
        holds[word] = any(getattr(verdict, word) not in (None, ()) for verdict in verdicts)
    return [word for word in _GIVES if holds[word]]
