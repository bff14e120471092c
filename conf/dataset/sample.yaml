# A small English and Chinese set that ships in the package; model-labelled.
_target_: guardlab.data.Sample
split: ${test_or_train:test,train,all}  # test, train or all; a scan takes all, and holds rows out itself

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}
