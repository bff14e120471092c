# SLURM, without a GPU: for classifiers, small guards and guards behind a server.
defaults:
  - submitit_slurm

cpus_per_task: 8
mem_gb: 32
timeout_min: 240

# Other keys under hydra.launcher: partition, account, qos, constraint, array_parallelism, setup, signal_delay_s (how
#   long before its time limit a job requeues itself) and max_num_timeout (how often it may).
