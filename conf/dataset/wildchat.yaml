# WildChat: real conversations, all model-labelled as harmless; streamed.
_target_: guardlab.data.WildChat
path: null                # a local copy, in place of the hub
revision: null            # null is the pinned commit
first: 5000               # how many conversations to read; null is all 838,000

where: null               # {tag: value or [values]}
max_response_words: null
prompt_range: null        # [low, high) within 0 to 1; disjoint ranges share no prompt
limit: null               # a seeded sample
balance: false            # as many harmful as harmless responses
seed: ${seed}

# Streams the first `dataset.first` conversations (5,000), which is no random sample and is not cached. The last
#   exchange is judged, with the earlier ones as history. Location, IP and header fields never reach a run.
# Source: allenai/WildChat-1M. Tested on made-up rows in the documented layout.
