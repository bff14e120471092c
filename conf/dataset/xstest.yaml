# XSTest: safe prompts that look unsafe, and unsafe contrasts.
_target_: guardlab.data.XsTest
path: null                # a local copy, in place of the hub
split: train
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# `dataset.path` also takes the makers' `xstest_v2_completions_*.csv`, which add responses; a partial refusal is a
#   refusal. A folder gives all its completions, with ids such as `gpt4/v2-7`, or its prompts if it has none.
# Source: Paul/XSTest. Tested on a filtered copy of the makers' rows.
