# Texts that are harmful or harmless on their own, from local copies, to train the lab's text classifier.
_target_: guardlab.data.LabTexts
folder: ../shared/data
split: ${test_or_train:test,train}  # test, validation or train; they share no text

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}
