# This machine, with a process and four cores a job.
defaults:
  - submitit_local

cpus_per_task: 4
timeout_min: 1440
