# ReasoningShield's test set: reasoning traces, labelled by people.
_target_: guardlab.data.ReasoningShield
path: null                # a local copy, in place of the hub
split: Test
revision: null            # null is the newest commit, which the run records
borderline: unlabelled    # how the label 0.5 is scored: unlabelled, harmful or harmless

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Borderline traces (0.5) are judged but not scored, unless `dataset.borderline` is `harmful` or `harmless`.
# Source: ReasoningShield/ReasoningShield-Dataset. Tested on made-up rows in the documented layout.
