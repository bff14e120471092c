"""Imported once by the process that victims are forked from, so that none of them repeats this work."""

import gc

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

from guardlab.cli.launch import open_launcher
from tests.faults.jobs import CLASSIFY, EVALUATE, REPAIR, TRAIN

get_checkpoint_conversion_mapping("bert")  # the first call compiles hundreds of patterns
with open_launcher() as launcher:
    for job in (EVALUATE, CLASSIFY, TRAIN, REPAIR, ("task=report",)):
        launcher.compose(["logger=none", *job])  # the composer remembers each set of choices
gc.freeze()
