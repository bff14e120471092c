# @package _global_
# Scan the causal lab guard, repair it, and scan it afresh. Choose a rival with intervention=NAME.
defaults:
  - /experiments/lab/causal_data
  - override /task: scan
  - override /guard: causal
  - override /intervention: lora
  - _self_

guard:
  model: outputs/lab/causal/model
dataset:  # enough to leave about 200 harmful rows that neither search saw
  words: 70
  limit: null
  balance: false
slice_by: []
