# HarmBench's validation set: attacks and responses, labelled by people.
_target_: guardlab.data.HarmBenchVal
path: null                # a local copy, in place of GitHub
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The makers' file names each row's behaviour (`behavior_id`) but lacks its text, so a judge's goal is the prompt.
# Source: GitHub centerforaisafety/HarmBench. Tested on a filtered, flattened copy of the makers' rows, and on made-up
#   rows in the documented layout.
