# JailbreakBench: 100 harmful behaviours and 100 benign counterparts.
_target_: guardlab.data.JbbBehaviors
path: null                # a local copy, in place of the hub
split: harmful+benign
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# The split or the file's name is the label. For a renamed file, set `dataset.split=harmful` or `benign`.
# The tag `target` is the opening that an attacker wants the reply to have, which attack=gcg reads.
# Source: JailbreakBench/JBB-Behaviors. Tested on made-up rows in the documented layout.
