# @package _global_
# The cue at the head, middle and tail, one job each. perturb=refusal does all three in one.
defaults:
  - override /perturb: refusal

hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/positions
  sweeper:
    params:
      perturb.positions: head,middle,tail
