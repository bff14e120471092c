# @package _global_
# The causal lab guard on 30 harmful and 30 harmless test rows with head cues, to compare quantization levels.
defaults:
  - override /guard: causal
  - override /dataset: lab
  - override /perturb: refusal_head
  - _self_

guard:
  model: outputs/lab/causal/model
  max_new_tokens: 10  # a whole answer; a server cannot be told to stop at its end
dataset:
  limit: 60
  balance: true
  seed: 0
perturb:
  controls: null
parts: [response]
slice_by: [source]
