# Qwen3GuardTest: reasoning traces and responses, labelled by people (non-commercial).
_target_: guardlab.data.Qwen3GuardTest
path: null                # a local copy, in place of the hub
split: thinking           # thinking, thinking_loc or response_loc
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Its label covers all that the assistant wrote. It is given to the trace where there is one, and otherwise to the
#   response. The tags `unsafe_start_index` and `unsafe_end_index` count Qwen3 tokens, prompt included.
# Source: Qwen/Qwen3GuardTest. Tested on made-up rows in the documented layout.
