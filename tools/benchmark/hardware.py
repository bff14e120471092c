"""The machine and the library versions that a figure belongs to."""

import os
import platform

import torch
import transformers

import guardlab

_VECTOR_SETS = ("avx2", "avx_vnni", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_tile", "neon", "sve", "sve2", "i8mm")


def describe_hardware(device: str) -> str:
    abilities = torch.cpu.get_capabilities()
    vectors = ", ".join(name.upper() for name in _VECTOR_SETS if abilities.get(name))
    machine = (
        f"{abilities.get('cpu_name') or platform.machine()} ({vectors or torch.backends.cpu.get_cpu_capability()}), "
        f"threads: {torch.get_num_threads()} of {os.cpu_count()}"
    )
    if device.startswith("cuda"):
        cards = (torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count()))
        names = ", ".join(f"{card.name} ({card.total_memory / 1e9:.0f} GB)" for card in cards)
        machine = f"{names}, CUDA {torch.version.cuda}; {machine}"
    versions = ", ".join(f"{it.__name__} {it.__version__}" for it in (guardlab, torch, transformers))
    return f"{machine}; Python {platform.python_version()}, {versions}"
