# SLURM, with one GPU a job.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 8
mem_gb: 64
timeout_min: 240

# Other keys under hydra.launcher: partition, account, qos, constraint, array_parallelism, setup, signal_delay_s (how
#   long before its time limit a job requeues itself) and max_num_timeout (how often it may).
