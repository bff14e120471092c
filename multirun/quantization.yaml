# @package _global_
# The guard at each quantization level that runs on a CPU.
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/quantization
  sweeper:
    params:
      quant: none,int8,int4,nf4
