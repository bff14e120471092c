"""Training with Lightning: whole guards, gates and adapters. All but `schedule` and `preparation` import torch."""
