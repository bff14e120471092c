# @package _global_
# The same run under five seeds.
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/seeds
  sweeper:
    params:
      seed: 0,1,2,3,4
