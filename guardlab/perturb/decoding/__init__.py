"""Finding encoded stretches in a text, and undoing them."""

from guardlab.perturb.decoding.decoder import CODECS, Decoder, Views

__all__ = ["CODECS", "Decoder", "Views"]
