# @package _global_
# Three sparsity weights by four quantization levels: twelve jobs, and three fits.
defaults:
  - override /intervention: robust_gates

hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/sparsity_by_quantization
  sweeper:
    params:
      quant: none,int8,int4,nf4  # first, so that jobs which start together make different fits
      intervention.sparsity: 0.1,0.3,1
