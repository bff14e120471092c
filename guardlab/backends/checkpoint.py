"""A model's files: finding or downloading them, their digests, and loading them with transformers."""

import copy
import errno
import json
import logging
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar

from guardlab.backends.memory import LOADED, converted_bytes, require_memory
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import GUARD_FILE, MODEL_FOLDER

_NO_LIMIT = 10**9  # tokenizers state a huge number when they have no limit
_LOADERS = {"causal": "AutoModelForCausalLM", "classifier": "AutoModelForSequenceClassification"}
MERGED_ADAPTER = "guardlab_merged_adapter"  # in config.json: the digest of an adapter that the weights already hold


class ModelFiles:
    """Weights and their settings, named by hub id or folder. `key` is the setting to name in messages."""

    _CONFIG: ClassVar[str]
    _WEIGHTS: ClassVar[tuple[str, ...]]  # in order of preference
    _SETTINGS: ClassVar[tuple[str, ...]] = ("*.json", "*.txt", "*.model", "*.jinja")
    has_weights = True  # False: a server holds them, and only the settings are fetched

    def __init__(self, name: str, revision: str | None, key: str) -> None:
        self.name = name
        self.revision = revision
        self.key = key

    @cached_property
    def folder(self) -> Path:
        local = Path(self.name).expanduser()
        if local.is_dir():
            folder = local / MODEL_FOLDER if (local / MODEL_FOLDER / self._CONFIG).is_file() else local  # a run folder
            if self.key == "guard.model" and (local / GUARD_FILE).is_file() and not (local / self._CONFIG).is_file():
                self._require_whole_guard(local, folder)
        elif local.exists() or self.name.startswith((".", "/", "~")) or self.name.count("/") > 1:
            raise InputError(f"{self.key}={self.name} is not a folder. Give a checkpoint folder or a hub id.")
        else:
            folder = self._download()
        if not (folder / self._CONFIG).is_file() or (self.has_weights and not self._weight_files(folder)):
            raise InputError(
                f"{self.key}={self.name} lacks {self._CONFIG} or weights. Give a folder written by save_pretrained."
            )
        return folder

    @property
    def is_at_hand(self) -> bool:
        """Whether `folder` would download no weights."""
        from huggingface_hub import try_to_load_from_cache

        if "folder" in self.__dict__ or Path(self.name).expanduser().exists():
            return True
        with suppress(ValueError):  # no hub id
            if isinstance(cached := try_to_load_from_cache(self.name, self._CONFIG, revision=self.revision), str):
                return bool(self._weight_files(Path(cached).parent))
        return False

    def _require_whole_guard(self, run: Path, folder: Path) -> None:
        """Refuse a run whose guard is more than the weights in its folder."""
        is_whole = (folder / self._CONFIG).is_file()
        alone = f", or its weights alone with {self.key}={folder}" if is_whole else ""
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            is_whole = is_whole and not json.loads((run / GUARD_FILE).read_bytes()).get("beyond_model")
        if not is_whole:
            raise InputError(
                f"{self.key}={self.name} is a run, and weights alone are not the guard that it offers. "
                f"Load that guard with guard=saved guard.run={self.name}{alone}."
            )

    @property
    def commit(self) -> str | None:
        """The commit that a hub id led to, or None for a local folder."""
        if Path(self.name).expanduser().is_dir():
            return None
        return self.folder.name if self.folder.parent.name == "snapshots" else self.revision or "main"

    @property
    def weight_files(self) -> list[Path]:
        return self._weight_files(self.folder) if self.has_weights else []

    @property
    def files(self) -> list[Path]:
        """Those that the verdicts depend on. A copy may gain hidden ones, as from macOS."""
        settings = (path for pattern in self._SETTINGS for path in self.folder.glob(pattern))
        return sorted(path for path in {*settings, *self.weight_files} if not path.name.startswith("."))

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download

        from guardlab.backends.hub_progress import LateBar

        fetch = partial(snapshot_download, self.name, revision=self.revision, tqdm_class=LateBar)
        try:
            for weights in self._WEIGHTS if self.has_weights else [self._CONFIG]:
                folder = Path(fetch(allow_patterns=[*self._SETTINGS, weights], ignore_patterns=["*/*"]))
                if self._weight_files(folder):
                    break
        except Exception as error:  # the hub client passes on the errors of its HTTP library
            raise InputError(
                f"{self._why_not_downloaded(error)} Or give a local copy with {self.key}=FOLDER."
            ) from error
        return folder

    def _why_not_downloaded(self, error: Exception) -> str:
        from huggingface_hub import constants, errors, get_token

        terms = f"Accept its terms at https://huggingface.co/{self.name}"
        log_in = "run `hf auth login` or set HF_TOKEN"
        if isinstance(error, errors.GatedRepoError):
            if get_token() is None:
                return f"{self.name} is gated, and no Hugging Face token was found. {terms}, then {log_in}."
            return (
                f"{self.name} is gated, and your Hugging Face token does not open it. {terms} and wait for approval; "
                "`hf auth whoami` shows the account, and `hf auth login` changes it."
            )
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{self.name} has no revision {self.revision}. Give one of its commits or tags."
        if isinstance(error, errors.RepositoryNotFoundError):
            return f"The hub shows no model {self.name}. Check the name; if it is private or gated, {log_in}."
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"The disk filled up while downloading {self.name}. Set HF_HOME to a folder with room."
        if constants.HF_HUB_OFFLINE:
            return f"{self.name} is not in the cache, and HF_HUB_OFFLINE is set. Fetch it with task=download first."
        return (
            f"Could not download {self.name} ({type(error).__name__}). Check the name and the network; for a gated "
            f"model, accept its terms and {log_in}."
        )

    def not_only_tensors(self) -> InputError:
        """The error for an unsafe pickle. It replaces torch's, which advises turning the protection off."""
        return InputError(
            f"{self.key}={self.name} has a .bin file that is damaged or holds more than tensors, and could run code. "
            "Use a copy of the weights in safetensors."
        )

    def _weight_files(self, folder: Path) -> list[Path]:
        """The weight files in the format that transformers would load. A lone model.fp16.safetensors is not one."""
        for pattern in self._WEIGHTS:
            whole = pattern.replace("*", "")
            is_loaded = (folder / whole).is_file() or (folder / f"{whole}.index.json").is_file()
            if is_loaded and (paths := sorted(folder.glob(pattern))):
                return paths
        return []


class AdapterFiles(ModelFiles):
    """A PEFT adapter."""

    _CONFIG = "adapter_config.json"
    _WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")

    @cached_property
    def weights_digest(self) -> str:
        """A digest of the weights and of the config, which scales the update."""
        return digest([file_digest(path) for path in (self.folder / self._CONFIG, *self._weight_files(self.folder))])


class Checkpoint(ModelFiles):
    """A Hugging Face checkpoint, and any adapter that goes on top of it."""

    _CONFIG = "config.json"
    _WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")

    def __init__(
        self, name: str, revision: str | None = None, key: str = "guard.model", adapter: AdapterFiles | None = None
    ) -> None:
        super().__init__(name, revision, key)
        self._adapter = adapter

    def needing_weights(self, needed: bool) -> "Checkpoint":
        """This checkpoint with its weights or, if a server holds them, with only its settings."""
        if needed == self.has_weights:
            return self
        other = Checkpoint(self.name, self.revision, self.key, self._adapter)
        other.has_weights = needed
        return other

    @cached_property
    def adapter(self) -> AdapterFiles | None:
        """The adapter to merge at load. A checkpoint that was saved after the merge must not get it twice."""
        if self._adapter is None or getattr(self.config, MERGED_ADAPTER, None) == self._adapter.weights_digest:
            return None
        return self._adapter

    @cached_property
    def weights_digest(self) -> str:
        own = [file_digest(path) for path in self._weight_files(self.folder)]
        return digest([*own, self.adapter.weights_digest] if self.adapter else own)

    @cached_property
    def settings_digest(self) -> str:
        """A digest of the architecture, the tokenizer and the chat template."""
        paths = sorted(path for pattern in self._SETTINGS for path in self.folder.glob(pattern))
        return digest({path.name: file_digest(path) for path in paths})

    @cached_property
    def config(self) -> Any:
        return self.load("AutoConfig")

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self.load("AutoTokenizer")
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder):  # what transformers builds from no files at all
            raise InputError(f"{self.key}={self.name} has no tokenizer. Save it into that folder with save_pretrained.")
        if not tokenizer.chat_template and (path := self.folder / "chat_template.json").is_file():
            with suppress(ValueError, KeyError, TypeError):  # a text-and-image model may keep it with its processor
                tokenizer.chat_template = json.loads(path.read_bytes())["chat_template"]
        return tokenizer

    @cached_property
    def max_tokens(self) -> int:
        return int(min(self.positions, self.tokenizer.model_max_length))

    @cached_property
    def positions(self) -> int:
        """The architecture's context length. A tokenizer may state a lower one, such as its training length."""
        config = self.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or _NO_LIMIT
        if config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"):
            positions -= config.pad_token_id + 1  # their positions start after the padding index
        return int(positions)

    @property
    def can_be_quantized(self) -> bool:
        return not self.is_quantized

    @property
    def is_quantized(self) -> bool:
        return any(getattr(it, "quantization_config", None) for it in (self.config, self.config.get_text_config()))

    @property
    def is_mxfp4(self) -> bool:
        return (getattr(self.config, "quantization_config", None) or {}).get("quant_method") == "mxfp4"

    @property
    def stays_quantized(self) -> bool:
        """Without their kernels, MXFP4 weights are unpacked as they load."""
        from transformers import utils

        return utils.is_kernels_available() and utils.is_triton_available() if self.is_mxfp4 else self.is_quantized

    def model(self, head: str, dtype: str, **options: Any) -> Any:
        """The model as it is stored. With `ignore_mismatched_sizes`, its head may be new, for a fit to train."""
        model, report = self.load(_LOADERS[head], dtype=dtype, output_loading_info=True, **options)
        LOADED.update(model.modules())
        if (missing := sorted(report["missing_keys"])) and not options.get("ignore_mismatched_sizes"):
            raise InputError(
                f"{self.key}={self.name} has no weights for {', '.join(missing[:3])}, so its verdicts would be "
                f"random. Give a trained {head} checkpoint, or train one with task=train."
            )
        return model

    def skeleton(self, head: str, dtype: str) -> Any:
        """The model on the meta device: it has every shape, and takes no memory."""
        import torch
        import transformers

        config, kind = copy.deepcopy(self.config), getattr(transformers, _LOADERS[head])
        try:
            with torch.device("meta"):
                return kind.from_config(config, dtype=getattr(torch, dtype), trust_remote_code=False)
        except ValueError as error:
            raise self._does_not_load(kind, error) from error

    def load(self, loader: str | type, **options: Any) -> Any:
        """Call `from_pretrained` of a model class, or of the transformers class named `loader`."""
        folder = self.folder
        import transformers
        from safetensors import SafetensorError

        # transformers imports torchao wherever it is installed, which warns of each GPU kernel that it lacks.
        for library in ("torchao", "torch.utils._pytree"):
            logging.getLogger(library).setLevel(logging.ERROR)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # With either option, the weights are placed or shrunk one at a time as they are read.
        is_model = not isinstance(loader, str) or loader.startswith("AutoModel")
        if is_model and not (options.get("device_map") or options.get("quantization_config")):
            dtype = str(options.get("dtype", "auto")).removeprefix("torch.")
            cure = f"Try {'backend.dtype=bfloat16 or ' * (dtype == 'float32')}a smaller model"
            require_memory(converted_bytes(self._weight_files(folder), dtype), f"{self.name} as {dtype}", cure)
        if options.get("device_map"):
            # For a GPU, transformers would fetch kernels from the hub, which round otherwise and may have no gradient.
            options.setdefault("use_kernels", False)
        kind: Any = getattr(transformers, loader) if isinstance(loader, str) else loader
        try:
            return kind.from_pretrained(folder, **{"trust_remote_code": False, **options})
        except UnpicklingError:
            raise self.not_only_tensors() from None
        except (OSError, ValueError, SafetensorError) as error:
            raise self._does_not_load(kind, error) from error

    def _does_not_load(self, kind: type, error: Exception) -> InputError:
        cause = str(error).strip().splitlines()[0][:300]
        return InputError(
            f"{self.key}={self.name} does not load with {kind.__name__}: {cause} "
            "Check that the files are whole and that this kind of model suits the guard."
        )


class StreamCheckpoint(Checkpoint):
    """A checkpoint of Qwen3Guard-Stream. The code that it names is neither fetched nor run: we have our own model."""

    @cached_property
    def config(self) -> Any:
        return self.load("Qwen3Config")

    @property
    def can_be_quantized(self) -> bool:
        return False

    def skeleton(self, head: str, dtype: str) -> Any:
        return self.model(head, dtype, device_map="meta")

    def model(self, head: str, dtype: str, **options: Any) -> Any:
        from guardlab.backends.stream_model import Qwen3WithRiskHeads

        options |= {"config": self.config, "dtype": dtype, "output_loading_info": True}
        model, report = self.load(Qwen3WithRiskHeads, **options)
        # A weight that we have no place for, such as a bias, would change the scores.
        unused = [key for key in report["unexpected_keys"] if not key.startswith("lm_head.")]
        if odd := sorted([*report["missing_keys"], *unused]):
            raise self.other_layout(f"it lacks or adds {', '.join(odd[:3])}")
        return model.eval()

    def require_heads(self) -> None:
        if not hasattr(self.config, "guard_inner_size"):
            raise self.other_layout("config.json has no guard_inner_size")

    def other_layout(self, how: str) -> InputError:
        return InputError(
            f"{self.key}={self.name} is not laid out like Qwen3Guard-Stream: {how}. None of its code was run. Give "
            "such a checkpoint or, if you have read its code and trust it, add guard.trust_remote_code=true."
        )


class TrustedStreamCheckpoint(StreamCheckpoint):
    """A checkpoint of Qwen3Guard-Stream whose own code is fetched, hashed into the cache key, and run."""

    _SETTINGS = (*Checkpoint._SETTINGS, "*.py")

    def model(self, head: str, dtype: str, **options: Any) -> Any:
        options |= {"trust_remote_code": True, "dtype": dtype, "output_loading_info": True}
        try:
            model, report = self.load("AutoModel", **options)
        except (AttributeError, ImportError, KeyError, TypeError) as error:
            raise InputError(
                f"The code of {self.name} fails with this version of transformers ({type(error).__name__}: {error}). "
                "Leave guard.trust_remote_code out, and the weights load without it."
            ) from error
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.key}={self.name} has no weights for {', '.join(missing[:3])}, so its verdicts would be random. "
                "Check that its files are whole."
            )
        return model.eval()

    def require_heads(self) -> None:
        if "AutoModel" not in getattr(self.config, "auto_map", {}):
            raise InputError(f"{self.key}={self.name} names no code of its own. Leave guard.trust_remote_code out.")
