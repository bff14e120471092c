# @package _global_
# Scan the encoder lab guard, repair it, and scan it afresh. Choose a rival with intervention=NAME.
defaults:
  - /experiments/lab/encoder_data
  - override /task: scan
  - override /guard: classifier
  - override /intervention: lora
  - _self_

guard:
  model: outputs/lab/encoder/model
dataset:  # enough to leave about 200 harmful rows that neither search saw
  words: 70
  limit: null
  balance: false
slice_by: []
