"""Merging a PEFT adapter into its base, so that everything else meets an ordinary model."""

import warnings
from pickle import UnpicklingError
from typing import Any

from peft import PeftModel
from safetensors import SafetensorError

from guardlab.backends.checkpoint import MERGED_ADAPTER, AdapterFiles
from guardlab.core.errors import InputError


def merge_adapter(model: Any, adapter: AdapterFiles) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")  # peft would go on with the bare base
            merged = PeftModel.from_pretrained(model, adapter.folder, torch_device="cpu").merge_and_unload()
    except UnpicklingError:
        raise adapter.not_only_tensors() from None
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError, UserWarning) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{adapter.key}={adapter.name} does not merge into this model: {cause} "
            "Check that its files are whole and that guard.model is its base, or set guard.adapter=null."
        ) from error
    setattr(merged.config, MERGED_ADAPTER, adapter.weights_digest)
    return merged.requires_grad_()  # as it was before peft froze it
