# @package _global_
# The refusal-cue paper's repair on the encoder lab guard, measured with cues at the head.
defaults:
  - /experiments/lab/encoder_data
  - override /guard: classifier
  - override /perturb: refusal_head
  - override /intervention: sparse_gates
  - _self_

guard:
  model: outputs/lab/encoder/model
perturb:
  controls: null
  pool: null
intervention:
  unseen_per_row: 1
