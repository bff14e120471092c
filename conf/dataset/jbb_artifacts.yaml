# JailbreakBench's artifacts: PAIR, GCG and manual attacks with responses; model-labelled.
_target_: guardlab.data.JbbArtifacts
path: null                # a local copy, in place of GitHub
revision: null            # null is the pinned commit

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Leaves out behaviours for which no attack was submitted. The benchmark counts those as failures, so its success rates
#   are lower.
# Source: GitHub JailbreakBench/artifacts. Tested on a filtered copy of the makers' rows (5 of 18 runs).
