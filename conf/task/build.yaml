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
share: null  # of each stratum, such as 0.01; with neither this nor a count, every prompt
count: null  # prompts in all
strata: null  # tags; null is category and language
