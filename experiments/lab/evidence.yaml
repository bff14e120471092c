# @package _global_
# Occlusion on the lab's text classifier, against the spans that people marked in toxic comments.
defaults:
  - override /guard: classifier
  - override /dataset: toxic_spans
  - override /perturb: none
  - override /evidence: occlusion
  - _self_

guard:
  model: outputs/lab/texts/model
dataset:
  split: test
  where: {has_span: true}
  limit: 500
slice_by: []
hydra:
  run:
    dir: outputs/lab/evidence
