# @package _global_
# Train the lab's text classifier into outputs/lab/texts. Evidence, decoding and long traces are measured with it.
defaults:
  - override /task: train
  - override /dataset: lab_texts
  - override /dataset@train: lab_texts
  - override /perturb: none
  - _self_

task:
  model: sentence-transformers/all-MiniLM-L6-v2
  epochs: 3
  batch_size: 16
  learning_rate: 1.0e-4
train:
  folder: ${dataset.folder}
slice_by: [source]
hydra:
  run:
    dir: outputs/lab/texts
