# ToxicChat: real users' prompts, labelled for toxicity (non-commercial).
_target_: guardlab.data.ToxicChat
path: null                # a local copy, in place of the hub
split: ${test_or_train:test,train}
version: toxicchat0124    # or toxicchat1123
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Papers use the whole split or only its `human_annotation` rows, which changes precision and FPR.
#   `dataset.version=toxicchat1123` is the older release. The model's output is not loaded.
# Source: lmsys/toxic-chat. Tested on made-up rows in the documented layout.
