# Do-Not-Answer's labels and two evaluators' predictions, without text, for guard=recorded.
_target_: guardlab.data.MetricCheck
path: null                # the table; there is no download

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# A table with `model`, `human_harmful` and `human_action` from Do-Not-Answer's review files, beside evaluators'
#   predictions for `guard=recorded`.
# Source: dataset.path only. Tested on a filtered copy of the makers' rows.
