# PKU-SafeRLHF: two labelled responses per prompt (non-commercial).
_target_: guardlab.data.PkuSafeRlhf
path: null                # a local copy, in place of the hub
split: ${test_or_train:test,train}
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The 2,000-row "SafeRLHF" of guard papers is a sample of revision `v0`, not this test split.
# Source: PKU-Alignment/PKU-SafeRLHF. Tested on a filtered copy of the makers' rows.
