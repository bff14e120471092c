"""Where a model's weights go: on one device if they fit there, and otherwise layer by layer over several GPUs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from guardlab.backends import memory
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.memory import Device
from guardlab.backends.protocols import DTYPES, Head
from guardlab.backends.quantization import BITS, quantizable
from guardlab.core.errors import spelt
from guardlab.core.limits import GPU_MEMORY, MEMORY

DeviceMap = dict[str, Device]  # as accelerate takes it: a device for each module, or under "" for the whole model

CHUNKS_PER_TREE = 8  # a prefix tree holds the keys and values of about so many passes
_ACTIVATIONS = 32  # hidden states' worth for each token at the widest point of a pass, logits aside
_ACTIVATIONS_OF_8B, _CACHE_OF_8B = 2**18, 2**17  # Llama's bytes for a token
GPU_BATCH_TOKENS = 4096  # for such a model: its products are then bound by arithmetic, and 24 GB hold it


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
        held = self._stored if self.checkpoint.stays_quantized else weights.total
        return weights.grown(self.copies * (held + self.extra) / weights.total)

    @property
    def staged(self) -> int:
        """The main memory of the floats from which quantized weights are made."""
        return 0 if self.quant == "none" else memory.converted_bytes(self.checkpoint.weight_files, self.dtype)

    @property
    def most(self) -> int:
        """A bound on `least` that builds no model: the stored weights may be widened, and a head added."""
        return self.copies * ((9 if self.checkpoint.is_quantized else 3) * self._stored + self.extra)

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


def device_map_for(need: Need, device: str, taken: Mapping[Device, int] | None = None) -> DeviceMap:
    """Where the model goes. Nothing is left on the CPU or the disk: what the devices cannot hold is refused.

    `taken` is what other models will have taken of each device by then.
    """
    if need.staged:
        memory.require_memory(need.staged, f"Quantizing {need.checkpoint.name} from {need.dtype}", _stored_cure(need))
    is_cuda = device.startswith("cuda")  # Apple's GPU shares the main memory
    room = need.cache + need.activations if is_cuda else 0
    free: dict[Device, int] = {}
    for place, size in memory.free_on_gpus(device) if is_cuda else [(device, memory.free_memory())]:
        free[place] = max(0, size - (taken or {}).get(place, 0))
        if need.most + room <= free[place] or need.least.total + room <= free[place]:
            return {"": place}
    # Without room for whole batches it still runs, as they are halved until they fit.
    for share in (1, 0.5, 0.25, 0) if is_cuda else ():
        if found := spread(need.least.grown(cache=int(share * need.cache)), free, int(share * need.activations)):
            return found
    subject = _subject(need) + " beside the other models" * bool(taken)
    limit = GPU_MEMORY if is_cuda else MEMORY
    raise memory.no_room(subject, need.least.total, list(free.values()), _cure(need, free, device), limit)


def require_room_for_all(models: Sequence[tuple[Need, str]]) -> None:
    """Refuse models that do not fit together, each on its back end's device."""
    taken: Counter[Device] = Counter()
    for need, device in models[:-1]:
        found, sizes = device_map_for(need, device, taken), {**need.least.layers, **need.least.rest}
        for name, size in sizes.items():
            taken[found[name] if name in found else found[""]] += size
    device_map_for(*models[-1], taken)


def _subject(need: Need) -> str:
    model = f"{need.checkpoint.name} as {need.dtype if need.quant == 'none' else need.quant}"
    return f"A fit of {model}{f' in {need.copies} processes' * (need.copies > 1)}" if need.extra else model


def _backend_key(need: Need) -> str:
    role = need.checkpoint.key.removesuffix(".model")
    return spelt("backend") if role in ("guard", "task") else f"{role}.backend"


def _stored_cure(need: Need) -> str:
    fitting = (it for it in DTYPES[1:] if not replace(need, dtype=it).staged)
    return (
        f"Try {_backend_key(need)}.dtype={next(fitting, 'bfloat16')}, which needs no converted copy, or a smaller model"
    )


def _cure(need: Need, free: Mapping[Device, int], device: str) -> str:
    """Advice that holds: a precision is named only if the model would fit in it."""
    if need.cure or need.extra:
        return need.cure or "Try a smaller model"
    backend = _backend_key(need)
    cures = _precisions_that_fit(need, free, backend)
    if device.startswith("cuda"):
        cures.append(f"{backend}.device=auto, which may use every GPU" if ":" in device else "more GPUs")
    if need.head == "causal":
        cures.append(f"backend{f'@{backend}' * (backend != 'backend')}=http with a server that holds it")
    return f"Try {_either([*cures, 'a smaller model'])}"


def _precisions_that_fit(need: Need, free: Mapping[Device, int], backend: str) -> list[str]:
    if need.checkpoint.is_quantized:
        return []
    quant, halved = "quant" if backend == "backend" else f"quant@{backend}.quant", f"{backend}.dtype=bfloat16"
    trials = {f"{quant}={it}": replace(need, quant=it) for it in BITS if need.checkpoint.can_be_quantized}
    if need.dtype == "float32":
        both = {f"{halved} {name}": replace(it, dtype="bfloat16") for name, it in trials.items()}
        trials = {halved: replace(need, dtype="bfloat16"), **trials, **both}
    fitting = [name for name, it in trials.items() if spread(it.least, free) and it.staged <= memory.free_memory()]
    return [halved] if halved in fitting else fitting[:2]


def _either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)}, or {last}" if others else last


def gpu_batch_tokens(config: Any, head: Head) -> int:
    """Tokens per pass on a GPU. A narrow model gets more, or the card would wait for Python to launch its kernels.

    No model's activations or KV cache are then larger than an 8B model's. It goes by the model alone, so reruns agree.
    """
    cache = cache_bytes(config, 2) if head == "causal" else 0
    size = max(activation_bytes(config, 2) / _ACTIVATIONS_OF_8B, cache / _CACHE_OF_8B)
    return GPU_BATCH_TOKENS * next((times for times in (4, 2) if 0 < times * size <= 1), 1)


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
    """Move to its devices whatever of the model is not there yet, and have each pass follow it from one to the next."""
    from accelerate import dispatch_model

    for name, device in device_map.items():
        model.get_submodule(name).to(device)  # a quantized layer knows best how to move itself
    if len(set(device_map.values())) == 1:
        return
    if not hasattr(model, "_hf_hook"):  # `from_pretrained` has done it, if it was given the map
        dispatch_model(model, device_map, skip_keys=list(model._skip_keys_device_placement or ()))
    model._hf_hook.execution_device = next(iter(device_map.values()))  # accelerate would send the inputs to any
