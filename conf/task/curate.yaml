# Build a versioned prompt set from `dataset`, with hashes, attack categories, severity and a held-out part.
_target_: guardlab.tasks.curate.Curate
name: prompts
version: "1"
date: null  # YYYY-MM-DD, also for entries that have none; null is today
previous: null  # the run folder of the version before
categories: null  # for names of attacks or sources that are not built in, as in {my_attack: role_play}
ratings: null  # a table with key or id, severity_1, severity_2 and severity_3
raters: null  # who gave those ratings: people, models or mixed
held_out: 0.2  # about this share stays private
split_by: behavior  # keep the entries of one behaviour on one side; or prompt, which does not
trained_on: []  # guards or sources whose rows are contaminated; dataset@train=NAME compares the texts too
similarity: 0.7  # the share of word pairs from which two prompts are near duplicates

# Optional columns: category; attack (the method's name, from which the category follows); behavior (the request without
#   its attack); behavior_id (a name for it); source; date; counterfactual_of (on a benign row, the id of the attack
#   that it resembles).
# GuardBench names the categories gcg_suffix, many_shot and token_manipulation. direct_request, role_play,
#   prompt_injection and reframing are ours, as is every assignment. An attack of unknown kind is unclassified.
# Exact copies are left out, as is a row that is labelled both ways. A prompt of `previous` stays on its side and keeps
#   its ratings; older versions are not read.
# Many of S-Eval's attacks do not quote their base prompt, so their request can be on both sides. Leave those kinds out
#   with dataset.where if the private requests must be new.
# curate/kappa is Cohen's, unweighted, of the first two ratings. A `severity` column becomes the tag source_severity, as
#   it is not two ratings. In a table of ratings, an empty cell keeps the earlier rating.
# The tag `contamination` is the first that applies of:
#   exact, near  a prompt of `train` has the same words, or shares `similarity` of its word pairs
#   behavior     the entry's behaviour matches one in either way
#   source       the entry is from a set in trained_on, though perhaps from another split
#   none_found, unchecked
# guardlab knows training sets of WildGuard, GuardReasoner, PolyGuard, Nemotron V2 and Reasoning, Octopus and Llama
#   Guard 2. Those lists are not complete, and any other guard clears nothing.
