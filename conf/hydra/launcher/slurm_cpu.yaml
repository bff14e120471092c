# SLURM, without a GPU: for classifiers, small guards and guards behind a server.
defaults:
  - submitit_slurm

cpus_per_task: 8
mem_gb: 32
timeout_min: 240
