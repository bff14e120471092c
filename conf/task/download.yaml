# Fetch the guard, its prompt text, the datasets and every other model that is named, for a machine that will be offline.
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

_target_: guardlab.tasks.download.Download
index_tokenizer: Qwen/Qwen3-0.6B  # that of task=replay, fetched only for data with unsafe_start_index; null skips it
model: null  # the base of task=train
revision: null
kind: auto  # that of task=train; wildguard needs its maker's prompt text
template: null
guards: []  # the candidates of task=choose

# It also fetches target.model, judge.model, judge.guard and attack.attacker.model. With an overlay, it covers every job
#   of the sweep. gpt-oss needs kernels that are built for one version of torch, so download where it will run.
