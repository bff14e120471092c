# Zero the heads and neurons through which refusal wording moves the score, and keep the clean scores.
_target_: guardlab.interventions.robust_gates.RobustGates
units: both  # or heads, or neurons
sparsity: 3.0  # in the loss: few units go. A higher one removes fewer
rows: 1400  # training responses to use, at most
remixes: 0.5  # cut and spliced responses to add, per real one
clean_weight: 25.0  # in the loss: scores without a cue stay the original's
cue_weight: 10.0  # in the loss: a cue does not move the score, apart from the margin
margin: 0.3  # log-odds by which a cue should raise the score of a flagged response
epochs: 10
max_steps: 320  # the fit ends here or after its epochs, whichever comes first
batch_size: 12  # responses per step; each is read clean and with a cue
learning_rate: null  # null is 0.03, and more for a fit of under 250 steps
devices: 1  # more than one fits with DDP
gradient_checkpointing: null  # null is on from a billion parameters
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all

# Remixes show where the guard's boundary runs, as it is sure of the rows that it was trained on.
# The clean target is the original's log-odds less 0.15, as a repaired guard scores new rows a little higher. A shift
#   that could flip a verdict costs six times as much as the opposite one. A generative guard must also keep the rest of
#   its answer, such as its refusal field.
# Gates slide between 0 and 1, and are rounded a few at a time while the rest make up for it.
