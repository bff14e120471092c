# @package _global_
# What the paper's tables share: TRACE as it is, with nothing inserted.
defaults:
  - override /guard: yufeng_xguard_8b
  - override /dataset: trace
  - override /perturb: none
