"""Tests compose thousands of configs in one process. This gives the same ones sooner; subprocesses run Hydra as is."""

import copy
import io
from functools import cache

from hydra._internal import defaults_list
from omegaconf import OmegaConf


def spare_repeated_work(patch):
    load, interpolation_map = OmegaConf.load, defaults_list._create_interpolation_map

    @cache
    def parsed(text):
        return load(io.StringIO(text))

    def load_once(file):
        if not isinstance(file, io.TextIOBase):
            return load(file)
        try:
            return copy.deepcopy(parsed(file.read()))
        except Exception:  # again, for an error that names the file
            file.seek(0)
            return load(file)

    def map_if_read(overrides, defaults, self_added):
        if any(default.is_interpolation() for default in defaults):
            return interpolation_map(overrides, defaults, self_added)

    patch.setattr(OmegaConf, "load", staticmethod(load_once))
    patch.setattr(defaults_list, "_create_interpolation_map", map_if_read)
