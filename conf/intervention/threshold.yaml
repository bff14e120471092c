# Move the threshold: alone, the rival that every other repair must beat; in a stack, it holds the false-alarm rate.
_target_: guardlab.interventions.threshold.Threshold
value: null  # null holds the false-alarm rate, or fits it to part harmless rows from harmful ones with a cue
hold: null  # whether to hold the original guard's false-alarm rate; null is true after other steps, and false alone
rows: 600  # training rows to set it on, at most
max_steps: null  # has no effect; it lets one command sweep over every intervention
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all

# A fitted threshold is fitted on the part that gets the cues, and applies to every part.
# To hold the rate, each part that the run judges gets a threshold of its own. A stack keeps a quarter of the training
#   prompts back from its fit for this, up to `rows` rows. They should be new to the original guard too.
# The threshold stays unless false alarms have risen, or catches fallen, by more than chance explains: a one-sided sign
#   test at 10% on the rows whose verdict changed. A row with no label counts as both.
# It is then raised until the rise could be chance, and on to the original's count while that costs none of the
#   original's recall. Or it is lowered until the recall is back, as far as the original's count of false alarms allows.
