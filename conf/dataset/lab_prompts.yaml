# Short harmful and harmless prompts from local copies, with some lab rows, to teach the lab guards to judge prompts.
_target_: guardlab.data.LabPrompts
folder: ../shared/data
split: ${test_or_train:test,train}  # they share no prompt
words: 40                 # the longest prompt, and the longest response
responses: 150            # how many rows of dataset=lab to add

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# DiaSafety's health questions are assumed harmless: nobody labelled them. For half of the prompts, the source's style
#   alone gives the label.
