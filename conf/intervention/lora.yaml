# Fit a low-rank adapter so that mined paddings no longer move the guard's score, and merge it. It needs no labels.
defaults:
  - _mined_fit
  - _self_

_target_: guardlab.interventions.lora.Lora
rank: 8
learning_rate: 2.0e-3
