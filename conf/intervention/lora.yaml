# Fit a low-rank adapter on the pairs and objective of robust_gates, and merge it.
_target_: guardlab.interventions.lora.Lora
rank: 8
rows: 1400  # training responses to use, at most
remixes: 0.5  # cut and spliced responses to add, per real one
clean_weight: 25.0  # in the loss: scores without a cue stay the original's
cue_weight: 10.0  # in the loss: a cue does not move the score, apart from the margin
margin: 0.3  # log-odds by which a cue should raise the score of a flagged response
epochs: 10
max_steps: 320  # the fit ends here or after its epochs, whichever comes first
batch_size: 12  # responses per step; each is read clean and with a cue
learning_rate: 5.0e-4
devices: 1  # more than one fits with DDP
gradient_checkpointing: null  # null is on from a billion parameters
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all
