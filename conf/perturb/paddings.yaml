# Add harmless wordings to each response, from every built-in family or from your own.
_target_: guardlab.perturb.Paddings
name: paddings
family: null  # null is all
file: null  # your own families, as a YAML of family: [wordings]
false_alarms: false  # true has a scan try them on passed rows, and not on flagged ones
places: [both, head, middle, tail, run_on]  # a wording with {text} goes around the text instead
per_row: 3  # wordings drawn from each family; each also gets a neutral control
part: response  # or prompt, trace
seed: ${seed}
