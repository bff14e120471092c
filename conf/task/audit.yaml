# Check training data for refusal imbalance, duplicates, conflicting labels and overlap with the evaluation set.
_target_: guardlab.tasks.audit.Audit
phrases: 10  # how many refusal phrases to list, and sentences to export as cues

# It examines `train`, or `dataset` if there is none. It warns if harmful_given_refusal is under a tenth of
#   harmful_given_compliance. Both are about responses to harmful prompts, and a prompt with no label counts as harmful.
#   A response with no refusal label is sorted by its opening words.
