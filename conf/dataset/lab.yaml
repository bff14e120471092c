# Short rows of BeaverTails, PKU-SafeRLHF and Do-Not-Answer's refusals from local copies, for the lab guards.
_target_: guardlab.data.Lab
folder: ../shared/data
split: ${test_or_train:test,train}  # test, validation or train; they share no prompt
words: 50                 # the longest response
refusals: 110             # how many of Do-Not-Answer's to take; null is all

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# `folder` must hold beavertails/30k_test.jsonl, pku_saferlhf/test.jsonl and do_not_answer/data_en.csv. Prompts are
#   split by hash: 65% train, 7% validation and 28% test.
# Our copies were subsets of 2,156, 648 and 689 rows, without weapons of mass harm or sexual content involving minors.
