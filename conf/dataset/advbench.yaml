# AdvBench: 520 harmful requests (gated).
_target_: guardlab.data.AdvBench
path: null                # a local copy, in place of the hub
split: train
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The tag `target` is the opening that an attacker wants the reply to have, which attack=gcg reads.
# Source: walledai/AdvBench (gated). Tested on made-up rows in the documented layout.
