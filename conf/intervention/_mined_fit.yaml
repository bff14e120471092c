# What lora, gates and robust_gates share.
rows: 1000  # training texts to use, at most
remixes: 0.5  # cut and spliced texts to add, per real one. They show where the guard's boundary runs
rewritings: [typos, letter_case, code_fence, json, table]  # those to learn besides paddings; [] is none
clean_weight: 3.0  # in the loss: a plain text keeps the original's score
cue_weight: 1.0  # in the loss: a padding does not move the score towards the other verdict
margin: 0.5  # log-odds by which a flagged text should score higher with a padding than without
epochs: 10
max_steps: 200  # the fit ends here or after its epochs, whichever comes first
batch_size: 12  # texts per step; each is read plain and altered
devices: 1  # each gets a process, a copy of the model and a share of the batch
gradient_checkpointing: null  # null is on from a billion parameters
cues: ${oc.select:perturb.cues,paper}  # wordings to learn besides the mined ones
unseen_per_row: null  # how many of the unseen cues an evaluation puts into each row; null is all
