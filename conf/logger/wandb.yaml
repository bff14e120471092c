# Mirror settings, figures, curves and masks to Weights & Biases: online when logged in, otherwise offline.
_target_: guardlab.report.wandb_logger.WandbLogger
project: guardlab
entity: null
group: null  # null: in a sweep, the name of its folder
tags: []
mode: auto  # auto, online, offline or disabled
timeout_s: 20  # how long to wait for W&B at the start; at the end, three times as long

# WANDB_NAME, WANDB_RUN_GROUP, WANDB_JOB_TYPE and WANDB_MODE override these. Offline, each attempt leaves a folder: give
#   them all to one `wandb sync`, on a machine that sees WANDB_DATA_DIR.
# If W&B fails during a job, `wandb sync --include-online RUN_FOLDER/wandb/run-*` sends the rest.
# Besides figures, the summary has counts/..., seconds, status, shortcut_found, gate/decision, choice/outcome and
#   choice/pick. A comparison has before/KEY, after/KEY and change/KEY. A broken job is marked as failed.
# A cue of your own is named cue_ and a digest. A slice that looks private is not sent, even if slice_by names it.
