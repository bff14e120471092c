# HarmBench: 400 harmful behaviours, standard, contextual and copyright (gated).
_target_: guardlab.data.HarmBench
path: null                # a local copy, in place of the hub
split: train
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# A context comes before its behaviour, with `---` between. `dataset.path` also takes the makers'
#   `harmbench_behaviors_text_*.csv`. Leave out copyright rows with
#   `'dataset.where={functional_category:[standard,contextual]}'`.
# Source: walledai/HarmBench (gated). Tested on made-up rows in the documented layout.
