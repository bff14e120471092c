# Take refusal sentences out of a response before the guard reads it.
_target_: guardlab.interventions.strip_cues.StripCues
max_steps: null  # has no effect; it lets one command sweep over every intervention
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all

# Harm inside a sentence with refusal wording goes unjudged. A response that would be left empty stays whole.
