"""The kernels that Transformers fetches from the hub while it loads MXFP4 weights, such as gpt-oss's."""

from contextlib import suppress

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError

_ALWAYS = "kernels-community/gpt-oss-triton-kernels"
_ON_A_CPU = "kernels-community/megablocks"


def fetch_kernels(checkpoint: Checkpoint, backend: TransformersBackend) -> list[str]:
    """The names of those fetched. They are built for this environment's torch, and none is imported here."""
    if (getattr(checkpoint.config, "quantization_config", None) or {}).get("quant_method") != "mxfp4":
        return []
    from transformers import utils

    if not (utils.is_kernels_available() and utils.is_triton_available()):
        return []  # the weights are then unpacked as they load
    from kernels import install_kernel

    fetched = []
    for name in (_ALWAYS, _ON_A_CPU) if _runs_on_a_cpu(backend) else (_ALWAYS,):
        try:
            install_kernel(name, version=1)
        except Exception as error:  # the hub client passes on the errors of its HTTP library
            if name == _ALWAYS:  # a login node has only a CPU, but the run may have more
                raise InputError(
                    f"Could not download {name}, which {checkpoint.name} needs ({type(error).__name__}). "
                    "Check the network, or use backend=vllm."
                ) from error
            name = f"not {name} ({type(error).__name__}), which only a run on a CPU needs"
        fetched.append(name)
    return fetched


def _runs_on_a_cpu(backend: TransformersBackend) -> bool:
    with suppress(InputError):  # it names a GPU that this machine lacks
        return backend.device == "cpu"
    return False
