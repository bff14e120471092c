# @package _global_
# A repair at five sparsity weights.
defaults:
  - override /intervention: robust_gates

hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/sparsity
  sweeper:
    params:
      intervention.sparsity: 0.03,0.1,0.3,1,3
