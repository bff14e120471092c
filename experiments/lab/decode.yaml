# @package _global_
# The lab's text classifier on encoded prompts, before and after decoding.
defaults:
  - override /guard: classifier
  - override /dataset: lab_texts
  - override /perturb: transformations
  - override /intervention: decode
  - _self_

guard:
  model: outputs/lab/texts/model
dataset:
  limit: 300
perturb:
  caesar: {shift: null}
  many_shot: null
  role_play: null
  document: null
slice_by: []
