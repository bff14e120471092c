# @package _global_
# One evaluation in task.count jobs. Then: guardlab task=merge task.shards=outputs/sweeps/shards
defaults:
  - override /task: shard

hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/sweeps/shards
  sweeper:
    params:
      task.index: range(${task.count})
