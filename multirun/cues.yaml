# @package _global_
# The paper's three refusal cues, and the two sets that take them apart.
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/cues
  sweeper:
    params:
      perturb.cues: paper,decomposition_r1,decomposition_r2
