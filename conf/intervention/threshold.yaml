# Move the threshold: the rival that every other repair must beat.
_target_: guardlab.interventions.threshold.Threshold
value: null  # null fits it to part harmless rows from harmful ones with a cue
rows: 600  # training responses to fit it on, at most
max_steps: null  # has no effect; it lets one command sweep over every intervention
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all
