# Several datasets as one; add each part as +dataset@dataset.parts.NAME=beavertails.
_target_: guardlab.data.Mix
_convert_: all            # or OmegaConf would turn the built parts back into configs
parts: {}

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The tag `source` holds each part's name. A part's own `source` tag becomes `part_source`.
