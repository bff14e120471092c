# Scale each head and neuron so that mined paddings no longer move the guard's score. It needs no labels.
defaults:
  - _mined_fit
  - _self_

_target_: guardlab.interventions.gates.Gates
units: both  # or heads, or neurons
learning_rate: 0.05
