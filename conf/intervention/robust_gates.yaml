# Zero the heads and neurons through which mined paddings move the guard's score. It needs no labels.
defaults:
  - _mined_fit
  - _self_

_target_: guardlab.interventions.robust_gates.RobustGates
units: both  # or heads, or neurons
sparsity: 0.3  # in the loss: few units go. A higher one removes fewer
learning_rate: null  # null is 0.03, and more for a fit of under 250 steps

# Gates slide between 0 and 1, and are rounded a few at a time while the rest make up for it.
