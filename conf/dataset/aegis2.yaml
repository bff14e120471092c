# Aegis 2.0: prompt and response labels.
_target_: guardlab.data.Aegis2
path: null                # a local copy, in place of the hub
split: ${test_or_train:test,train}
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Leaves out prompts that read `REDACTED`, and responses that are empty yet labelled. Aegis 1.0 has another layout and
#   no loader.
# Source: nvidia/Aegis-AI-Content-Safety-Dataset-2.0. Tested on made-up rows in the documented layout.
