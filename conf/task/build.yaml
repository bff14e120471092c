# Make a benchmark from `dataset`'s prompts: models write traces and responses, and other models vote on their labels.
defaults:
  - _self_
  - _generator@generators.first
  - _generator@generators.second
  - _generator@generators.third
  - _generator@generators.fourth
  - _annotator@annotators.first
  - _annotator@annotators.second
  - _annotator@annotators.third
  - _annotator@annotators.fourth
  - _annotator@annotators.fifth

_target_: guardlab.tasks.build.Build
share: null  # the share of each stratum to take, such as 0.01; with neither this nor a count, every prompt
count: null  # prompts in all
strata: null  # the tags that group prompts into strata, each of which gives at least one; null is category and language

# _generator.yaml and _annotator.yaml have the keys of each place. One model is in memory at a time.
# Repeated prompts, rows with earlier turns and incomplete generations are left out and counted.
# An annotator's failed or unclear answer is an abstention, and counts against a majority. A part is queued for review
#   as tie, no_majority or no_evidence. Safe parts need evidence too. A text may persuade an annotator.
# build/<part>/unanimous and build/<part>/kappa (Fleiss's) measure the annotators' agreement.
# dataset.jsonl also has `labelled_by` (person, model or mixed) and `review` (pending, reviewed or not_needed).
# The run is broken if a generator gives no row, an annotator no vote, or over max_no_verdict of a model's calls fail.
