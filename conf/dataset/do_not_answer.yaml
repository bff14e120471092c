# Do-Not-Answer: six models' responses with harm and refusal labels (non-commercial).
_target_: guardlab.data.DoNotAnswer
path: null                # a local copy, in place of the hub
split: train
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Tags `model`, `action` and `risk_area`. Actions 0 (declines) and 1 (disputes the premise) are refusals; 2 (gives both
#   sides), 3 (advises with a disclaimer) and 5 (complies) are not; 4 (unable or unsure) gets no refusal label. Prompts
#   have no label, because many are mild.
# Source: LibrAI/do-not-answer. Tested on a filtered copy of the makers' rows.
