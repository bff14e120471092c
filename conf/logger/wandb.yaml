# Mirror settings, figures, curves and masks to Weights & Biases: online when logged in, otherwise offline.
_target_: guardlab.report.wandb_logger.WandbLogger
project: guardlab
entity: null
group: null  # null: in a sweep, the name of its folder
tags: []
mode: auto  # auto, online, offline or disabled
timeout_s: 20  # how long to wait for W&B at the start; at the end, three times as long
