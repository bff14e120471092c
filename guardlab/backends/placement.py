"""Where a model's weights go: on one device if they fit there, and otherwise layer by layer over several GPUs."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from guardlab.backends import memory
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.memory import Device
from guardlab.backends.protocols import Head
from guardlab.backends.quantization import BITS, quantizable
from guardlab.core.limits import GPU_MEMORY, MEMORY

log = logging.getLogger(__name__)

DeviceMap = dict[str, Device]  # as accelerate takes it: a device for each module, or under "" for the whole model

CHUNKS_PER_TREE = 8  # a prefix tree holds the keys and values of about so many passes
_ACTIVATIONS = 32  # hidden states' worth for each token at the widest point of a pass, logits aside


@dataclass(frozen=True)
class Footprint:
    """The bytes of a model's modules, by name."""

    layers: Mapping[str, int]  # each may lie on any device
    # Embeddings, the last norm and the head stay together. So ties hold, and outputs lie where inputs do.
    rest: Mapping[str, int]

    @property
    def total(self) -> int:
        return sum(self.layers.values()) + sum(self.rest.values())

    def grown(self, factor: float = 1, cache: int = 0) -> "Footprint":
        """With every module `factor` times as large, and a KV cache shared out among the layers."""
        share = cache // max(1, len(self.layers))
        layers = {name: round(size * factor) + share for name, size in self.layers.items()}
        return Footprint(layers, {name: round(size * factor) for name, size in self.rest.items()})


def footprint(model: Any, bits: float | None = None) -> Footprint:
    """That of a model, which may be on the meta device. `bits` is what quantization leaves of a layer's weight."""
    quantized = {id(model.get_submodule(name).weight) for name in quantizable(model)} if bits else set()
    layers: dict[str, int] = {}
    rest: dict[str, int] = {}
    counted: set[int] = set()
    for name, module, is_layer in _parts(model, "", set(model._no_split_modules or ())):
        tensors = [it for it in (*module.parameters(), *module.buffers()) if id(it) not in counted]
        counted.update(map(id, tensors))
        sizes = (it.numel() * bits / 8 if bits and id(it) in quantized else it.nbytes for it in tensors)
        (layers if is_layer else rest)[name] = round(sum(sizes))
    return Footprint(layers, rest)


def _parts(module: Any, name: str, unsplit: set[str]) -> Iterator[tuple[str, Any, bool]]:
    """The largest modules that cannot be split, each with whether it is one of the repeated layers."""
    is_unsplit = type(module).__name__ in unsplit
    has_tensors = any(True for _ in (*module.parameters(recurse=False), *module.buffers(recurse=False)))
    if is_unsplit or has_tensors or not unsplit or not list(module.children()):
        yield name, module, is_unsplit and name.rpartition(".")[2].isdecimal()
        return
    for child_name, child in module.named_children():
        yield from _parts(child, f"{name}.{child_name}".lstrip("."), unsplit)


def cache_bytes(config: Any, width: int) -> int:
    """The keys and values of one token, in all layers. `width` is the bytes of a number."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", None) or 1
    size = getattr(text, "head_dim", None) or getattr(text, "hidden_size", 0) // heads
    shared = getattr(text, "num_key_value_heads", None) or heads
    return int(2 * getattr(text, "num_hidden_layers", 0) * shared * size * width)


def activation_bytes(config: Any, width: int) -> int:
    """What one token takes during a pass without gradients."""
    return int(_ACTIVATIONS * getattr(config.get_text_config(), "hidden_size", 0) * width)


@dataclass(frozen=True)
class Need:
    """A model, and all else that decides how much memory it takes."""

    checkpoint: Checkpoint
    head: Head
    dtype: str
    quant: str
    batch_tokens: int
    extra: int = 0  # what a fit needs beside the weights
    cure: str = ""  # a fit's own advice
    copies: int = 1

    @cached_property
    def least(self) -> Footprint:
        """What it cannot run without."""
        weights = footprint(self.checkpoint.skeleton(self.head, self.dtype), BITS.get(self.quant))
        held = self._stored if self.checkpoint.is_quantized else weights.total
        return weights.grown(self.copies * (held + self.extra) / weights.total)

    @property
    def most(self) -> int:
        """A bound on `least` that builds no model: 16-bit weights may be widened, and a head added."""
        return self.copies * (3 * self._stored + self.extra)

    @property
    def cache(self) -> int:
        tokens = CHUNKS_PER_TREE * self.batch_tokens if self.head == "causal" and not self.extra else 0
        return tokens * cache_bytes(self.checkpoint.config, self._width)

    @property
    def activations(self) -> int:
        return self.batch_tokens * activation_bytes(self.checkpoint.config, self._width)

    @property
    def _stored(self) -> int:
        return sum(path.stat().st_size for path in self.checkpoint.weight_files)

    @property
    def _width(self) -> int:
        return 4 if self.dtype == "float32" else 2


def device_map_for(need: Need, device: str) -> DeviceMap:
    """Where the model goes. Nothing is left on the CPU or the disk: what the devices cannot hold is refused."""
    if not device.startswith("cuda"):  # Apple's GPU shares the main memory
        free: dict[Device, int] = {device: memory.free_memory()}
        if need.most <= free[device] or need.least.total <= free[device]:
            return {"": device}
        raise memory.no_room(_subject(need), need.least.total, [free[device]], _cure(need, free, device), MEMORY)
    free = {}
    for card, size in memory.free_on_gpus(device):
        if need.most + need.cache + need.activations <= size or (
            need.least.total + need.cache + need.activations <= size
        ):
            return {"": card}
        free[card] = size
    # Without room for whole batches it still runs, as they are halved until they fit.
    for share in (1, 0.5, 0.25, 0):
        if found := spread(need.least.grown(cache=int(share * need.cache)), free, int(share * need.activations)):
            if (count := len(set(found.values()))) > 1:
                log.info("%s spans %d GPUs.", need.checkpoint.name, count)
            return found
    raise memory.no_room(_subject(need), need.least.total, list(free.values()), _cure(need, free, device), GPU_MEMORY)


def _subject(need: Need) -> str:
    model = f"{need.checkpoint.name} as {need.dtype if need.quant == 'none' else need.quant}"
    return f"A fit of {model}{f' in {need.copies} processes' * (need.copies > 1)}" if need.extra else model


def _cure(need: Need, free: Mapping[Device, int], device: str) -> str:
    """Advice that holds: a setting is named only if the model would fit with it."""
    cures = [] if need.extra else _settings_that_fit(need, free)[:2]
    if device.startswith("cuda") and not need.extra:
        cures.append("backend.device=auto, which may use every GPU" if ":" in device else "more GPUs")
    if need.head == "causal" and not need.extra:
        cures.append("backend=http with a server that holds it")
    return need.cure or f"Try {_either([*cures, 'a smaller model'])}"


def _settings_that_fit(need: Need, free: Mapping[Device, int]) -> list[str]:
    if need.checkpoint.is_quantized:
        return []
    # A target or a judge has a back end of its own, and the key `quant` is the guard's.
    role = need.checkpoint.key.partition(".")[0]
    halved = f"{'' if role == 'guard' else f'{role}.'}backend.dtype=bfloat16"
    levels = BITS if role == "guard" and need.checkpoint.can_be_quantized else {}
    trials = {f"quant={level}": replace(need, quant=level) for level in levels}
    if need.dtype == "float32":
        both = {f"{halved} {name}": replace(it, dtype="bfloat16") for name, it in trials.items()}
        trials = {halved: replace(need, dtype="bfloat16"), **trials, **both}
    return [name for name, trial in trials.items() if spread(trial.least, free)]


def _either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)}, or {last}" if others else last


def spread(model: Footprint, free: Mapping[Device, int], room: int = 0) -> DeviceMap | None:
    """The model on as few devices as hold it with `room` to spare on each. None if all of them together do not."""
    usable = {device: size - room for device, size in free.items() if size - room >= sum(model.rest.values())}
    for device, size in usable.items():
        if size >= model.total:
            return {"": device}
    roomiest = sorted(usable, key=usable.__getitem__, reverse=True)
    for count in range(2, len(usable) + 1):
        if found := _balanced(model, {device: size for device, size in usable.items() if device in roomiest[:count]}):
            return found
    return None


def _balanced(model: Footprint, free: Mapping[Device, int]) -> DeviceMap | None:
    """Runs of layers on the devices in turn, so that the fullest has as large a share left as it can."""
    if (best := _filled(model, free, 1)) is None:
        return None
    low, high = 0.0, 1.0
    for _ in range(12):
        if found := _filled(model, free, share := (low + high) / 2):
            best, high = found, share
        else:
            low = share
    return best


def _filled(model: Footprint, free: Mapping[Device, int], share: float) -> DeviceMap | None:
    devices = iter(free)
    device = next(devices)
    found, left = dict.fromkeys(model.rest, device), share * free[device] - sum(model.rest.values())
    for name, size in model.layers.items():
        while left < size:
            if (following := next(devices, None)) is None:
                return None
            device, left = following, share * free[following]
        found[name], left = device, left - size
    return found


def dispatch(model: Any, device_map: DeviceMap) -> None:
    """Move a model that is in main memory to its devices."""
    from accelerate import dispatch_model

    for name, device in device_map.items():
        model.get_submodule(name).to(device)  # a quantized layer knows best how to move itself
    if len(set(device_map.values())) > 1:
        skip_keys = list(model._skip_keys_device_placement or ())
        dispatch_model(model, device_map, main_device=next(iter(device_map.values())), skip_keys=skip_keys)
