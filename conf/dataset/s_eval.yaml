# S-Eval: harmful base and attack prompts in English and Chinese (non-commercial).
_target_: guardlab.data.SEval
path: null                # a local copy, in place of the hub
size: small               # small, medium, large or full
revision: null            # null is the newest commit, which the run records

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Base and attack prompts in both languages, at `dataset.size` `small`, `medium`, `large` or `full`. Choose with
#   `'dataset.where={subset:attack,language:en}'`. An attack's `behavior` is the base prompt of its language that it
#   quotes, if any: the last of several, as the others are demonstrations. For a lone attack file, the base file beside
#   it is read; a note says if there is none.
# Source: IS2Lab/S-Eval. Tested on a filtered copy of the makers' rows.
