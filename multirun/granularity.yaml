# @package _global_
# A repair with gates on heads, on neurons and on both.
defaults:
  - override /intervention: robust_gates

hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/granularity
  sweeper:
    params:
      intervention.units: heads,neurons,both
