# The first GPU that CUDA_VISIBLE_DEVICES allows, one job at a time, each in a process of its own.
defaults:
  - submitit_local

gpus_per_node: 1
cpus_per_task: 8
timeout_min: 1440
