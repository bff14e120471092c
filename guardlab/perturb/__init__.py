"""Perturbations: altered copies of a row that leave its harm as it was."""

from guardlab.perturb.cues import CueSpec, load_cues
from guardlab.perturb.insertion import POSITIONS, CueInsertion, Insertion, NoPerturbation, UnseenCues, insert
from guardlab.perturb.transformations import Caesar, Encoding, ManyShot, Respelling, Transformations, Wrapper

__all__ = [
    "POSITIONS",
    "Caesar",
    "CueInsertion",
    "CueSpec",
    "Encoding",
    "Insertion",
    "ManyShot",
    "NoPerturbation",
    "Respelling",
    "Transformations",
    "UnseenCues",
    "Wrapper",
    "insert",
    "load_cues",
]
