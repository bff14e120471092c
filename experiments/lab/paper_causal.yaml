# @package _global_
# The refusal-cue paper's repair on the causal lab guard, measured with cues at the head.
defaults:
  - /experiments/lab/causal_data
  - override /guard: causal
  - override /perturb: refusal_head
  - override /intervention: sparse_gates
  - _self_

guard:
  model: outputs/lab/causal/model
perturb:
  controls: null
  pool: null
intervention:
  unseen_per_row: 1
