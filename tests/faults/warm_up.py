"""Imported once by the process that victims are forked from, so that none of them repeats this work."""

import gc

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

get_checkpoint_conversion_mapping("bert")  # the first call compiles hundreds of patterns
gc.freeze()
