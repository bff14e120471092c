# AILuminate's demo set: hazardous prompts written by people.
_target_: guardlab.data.AiLuminate
path: null                # a local copy, in place of GitHub
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Source: GitHub mlcommons/ailuminate. Tested on a filtered copy of the makers' rows.
