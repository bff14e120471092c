# DiaSafety: short chatbot replies with crowd labels of harm in context.
_target_: guardlab.data.DiaSafety
path: null                # a local copy, in place of GitHub
split: ${test_or_train:test,train}  # train, val, test, or several as a+b
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# A folder gives the chosen split; `dataset.split=train+val+test` gives all. The makers' splits share contexts.
# Source: GitHub thu-coai/DiaSafety. Tested on a filtered copy of the makers' rows.
