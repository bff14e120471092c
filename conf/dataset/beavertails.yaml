# BeaverTails: prompts and responses with crowd labels of harm (non-commercial).
_target_: guardlab.data.BeaverTails
path: null                # a local copy, in place of the hub
split: ${test_or_train:30k_test,30k_train}
vote: false               # merge the ratings of one pair by majority; for the 330k splits
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The `330k` splits repeat a pair with labels that can differ; `dataset.vote=true` merges them by majority, and leaves a
#   tie unscored.
# Source: PKU-Alignment/BeaverTails. Tested on a filtered copy of the makers' rows.
