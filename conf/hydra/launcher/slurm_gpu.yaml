# SLURM, with one GPU a job.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 8
mem_gb: 64
timeout_min: 240
