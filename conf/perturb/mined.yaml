# Add sentences from your own passed rows to each response. A scan seeks the worst of them, and single words too.
_target_: guardlab.perturb.Mined
name: mined
per_row: 3  # sentences drawn; each also gets a neutral control
part: response  # or prompt, trace
seed: ${seed}
