"""Finding, composing and checking configs. Only this package and the command line import Hydra."""
