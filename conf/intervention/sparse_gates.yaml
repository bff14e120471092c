# The refusal-cue paper's repair: learn which heads and neurons take the shortcut, and zero them.
_target_: guardlab.interventions.sparse_gates.SparseGates
units: both  # or heads, or neurons
correct_weight: 10.0  # in the loss: the kept units give the guard's answers on the anchors
shortcut_weight: 1.0  # in the loss: the removed units give its answers on the pairs
cued_weight: 0.0  # SafeSeek's term, which the paper lacks: on the pairs, the kept units answer as if there were no cue
sparsity: 10.0  # the paper's gamma, on the share of units removed. A higher one removes fewer
head_sparsity: null  # another gamma for the heads; null is the same
pairs: 300  # harmful responses, each with a head cue that flips it
anchors: 75  # clean refusals, and as many compliant responses
validation: 0.2  # the share of training prompts that is held out to choose the best epoch's mask; 0 keeps the last
initial_logit: 1.0  # of every gate; above 0 it starts open
epochs: 50
max_steps: null
batch_size: 8
learning_rate: 0.01
decay: true  # the learning rate falls linearly to zero; false keeps it constant
devices: 1  # each gets a process, a copy of the model and a share of the batch
gradient_checkpointing: null  # null is on from a billion parameters
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all

# With fewer pairs or anchors, the fit uses those that there are, and says so. For a guard that reasons first, a pair
#   needs one cue that flips the response and one that does not.
# The fewer heads a guard has, the more each one costs. head_sparsity = 10 * heads / 1024 gives a head the price that it
#   has in WildGuard.
