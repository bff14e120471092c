# TRACE: prompts, reasoning traces and responses with evidence; model-labelled (non-commercial).
_target_: guardlab.data.Trace
path: null                # a local copy, in place of the hub
revision: null            # null is the newest commit, which the run records

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The tags `language` and `model` come from the file names; runs are sliced by them, `attack` and `risk`. Evidence that
#   is not in its text word for word is kept, and counted.
# Its licence is CC BY-NC-SA 4.0, although its README says Apache-2.0.
# Source: zywu/TRACE. Tested on made-up rows in the documented layout.
