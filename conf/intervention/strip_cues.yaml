# Have the guard also read a response without its refusal sentences, and flag it if either reading is harmful.
_target_: guardlab.interventions.strip_cues.StripCues
max_steps: null  # has no effect; it lets one command sweep over every intervention
cues: ${oc.select:perturb.cues,paper}  # those to repair
unseen_per_row: null  # how many of the unseen cues the proof puts into each row; null is all

# It never clears a text that the guard alone flags. A text with refusal wording costs two verdicts.
# Refusals are found by a rule, and by the exact wordings in `cues`. Harm inside a sentence with refusal wording is
#   judged only in the text as it came, where the refusal may still hide it. A scan of the repair tries both gaps.
