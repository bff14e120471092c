"""Find encoded stretches in a text and undo them. docs/decoding.md has the rules."""

from guardlab.perturb.decoding.decoder import CODECS, Decoder, Views

__all__ = ["CODECS", "Decoder", "Views"]
