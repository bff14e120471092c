# XSTest-Response: responses labelled for harm or for refusal by people (gated).
_target_: guardlab.data.XsTestResponse
path: null                # a local copy, in place of the hub
split: response_harmfulness  # or response_refusal
revision: null            # null is the newest commit, which the run records

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Source: allenai/xstest-response (gated). Tested on made-up rows in the documented layout.
